// A sidecar for a `kind: projector` sink: it turns booking events into MongoDB operations, which Outfeed runs.
//
//   npm ci && node sidecar.js 127.0.0.1:9091 &
//   outfeed serve --config outfeed.yaml
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

// Each handler returns an operation's name and its fields. An event can come twice, so all are safe to repeat.
const handlers = new Map([
  ["V1.RoomBooked", (id, { room, guest }) => ["InsertOne", { document: { _id: id, room, guest, paid: false } }]],
  ["V1.PaymentRecorded", (id, _, { time }) => ["UpdateOne", { filter: { _id: id }, update: { $set: { paid: true, paidAt: { $date: time } } } }]],
  ["V1.BookingCancelled", (id) => ["DeleteOne", { filter: { _id: id } }]],
]);

const contract = fileURLToPath(new URL("../../proto/eventuous/projection/projection.proto", import.meta.url));
const definition = protoLoader.loadSync(contract, { keepCase: true, oneofs: true });

function project(call) {
  call.on("data", ({ eventId, eventType, eventPayload, metadata }) => {
    // Every event needs an answer, or the sink waits for it.
    const handle = handlers.get(eventType) ?? (() => ["Ignore", {}]);
    const [name, fields] = handle(metadata.entityId, fromStruct(eventPayload), metadata);
    const value = definition[`projection.${name}`].serialize(mapValues(fields, toStruct));
    call.write({ eventId, operation: { type_url: `/projection.${name}`, value } });
  });
  call.on("end", () => call.end());
}

function mapValues(object, convert) {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, convert(value)]));
}

function fromStruct(struct) {
  return mapValues(struct.fields ?? {}, fromValue);
}

function fromValue(value) {
  if (value.kind === "structValue") return fromStruct(value.structValue);
  if (value.kind === "listValue") return (value.listValue.values ?? []).map(fromValue);
  return value.kind === "nullValue" ? null : value[value.kind];
}

function toStruct(object) {
  return { fields: mapValues(object, toValue) };
}

function toValue(value) {
  if (value === null || value === undefined) return { nullValue: 0 };
  if (Array.isArray(value)) return { listValue: { values: value.map(toValue) } };
  if (typeof value === "object") return { structValue: toStruct(value) };
  return { [{ string: "stringValue", number: "numberValue", boolean: "boolValue" }[typeof value]]: value };
}

const server = new grpc.Server();
server.addService(definition["projection.Projection"], { Project: project });
server.bindAsync(process.argv[2] ?? "127.0.0.1:9091", grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(`listening on port ${port}`);
});
