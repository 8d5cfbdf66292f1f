package kafkasink

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const dialTimeout = 10 * time.Second

// newClient connects only when the client is used.
func (c Config) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	options = append(options, kgo.SeedBrokers(c.Brokers...), kgo.ClientID("outfeed"), kgo.MetadataMinAge(250*time.Millisecond), kgo.DisableClientMetrics())
	if c.secure() {
		options = append(options, kgo.Dialer(c.dialTLS))
	}
	if c.SASL != nil {
		mechanism, err := c.SASL.mechanism()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return kgo.NewClient(options...)
}

// dialTLS checks each broker under its own name.
func (c Config) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	secure, err := c.Config(host, c.Logger)
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: secure}
	return dialer.DialContext(ctx, network, address)
}

func (s SASL) mechanism() (sasl.Mechanism, error) {
	switch strings.ToLower(s.Mechanism) {
	case "plain":
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism(), nil
	}
	return nil, errors.New("sasl.mechanism: want plain, scram-sha-256 or scram-sha-512")
}

// topicSetting returns the value that one of a topic's settings has.
func topicSetting(ctx context.Context, client *kgo.Client, topic, name string) (string, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name}}}
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return "", err
	}
	for _, resource := range reply.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
			return "", err
		}
		for _, setting := range resource.Configs {
			if setting.Name == name && setting.Value != nil {
				return *setting.Value, nil
			}
		}
	}
	return "", fmt.Errorf("%w: it has no %s", kerr.InvalidConfig, name)
}
