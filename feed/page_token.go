package feed

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/state/table"
)

var errPageToken = fault.ErrInvalid.New("the page token is garbled, or was made for another table or key")

// entityToken is a position after a checksum that ties it to the table's key.
func entityToken(t *table.Table, position string) string {
	return sealPosition(position, fmt.Append(nil, t.Quoted(), t.Key, position))
}

func readEntityToken(t *table.Table, token string) (position string, ok bool) {
	position = positionIn(token)
	return position, token == "" || position != "" && entityToken(t, position) == token
}

// fillToken is a position after a checksum that ties it to the type and its key.
func fillToken(shape Shape, position string) string {
	return sealPosition(position, fmt.Appendf(nil, "%q %q %q", shape.Type, shape.Key, position))
}

func readFillToken(shape Shape, token string) (position string, ok bool) {
	position = positionIn(token)
	return position, token == "" || fillToken(shape, position) == token
}

// sealPosition returns the checksum of summed and then the position, in URL-safe base64.
func sealPosition(position string, summed []byte) string {
	sum := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(summed))
	return base64.RawURLEncoding.EncodeToString(append(sum, position...))
}

// positionIn returns "" if a token has none. It does not look at the checksum.
func positionIn(token string) string {
	raw, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(raw) < crc32.Size {
		return ""
	}
	return string(raw[crc32.Size:])
}
