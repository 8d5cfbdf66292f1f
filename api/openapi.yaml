openapi: 3.1.0
info:
  title: Outfeed
  version: "1"
  description: The feed over HTTP. Paths are relative to where the handler is mounted.
servers:
  - url: ..
security:
  - token: []
  - {}
paths:
  /v1/events:
    get:
      operationId: listEvents
      summary: Read a page of events, or follow them as Server-Sent Events
      parameters:
        - { name: type, in: query, description: Entity types., schema: { type: array, maxItems: 256, items: { type: string } } }
        - { name: event_type, in: query, description: Event types., schema: { type: array, maxItems: 256, items: { type: string } } }
        - { name: tenant, in: query, description: Tenants. An empty one means no tenant., schema: { type: array, maxItems: 1024, items: { type: string } } }
        - { name: entity, in: query, description: Entity ids., schema: { type: array, maxItems: 1024, items: { type: string } } }
        - { name: after, in: query, description: "Begin after this id, or at `head`.", schema: { type: string, pattern: "^([0-9]+|head)$" } }
        - { name: cursor, in: query, description: "Begin after a page's `next`, or after an event's `cursor`.", schema: { type: string } }
        - { name: until, in: query, description: "End with this id, or at the present `head`.", schema: { type: string, pattern: "^([1-9][0-9]*|head)$" } }
        - { name: since, in: query, description: Leave out older events., schema: { type: string, format: date-time } }
        - { name: state, in: query, description: Add each entity's current state., schema: { type: boolean, default: false } }
        - { name: payloads, in: query, description: "Include payload, content type and metadata.", schema: { type: boolean, default: true } }
        - { name: limit, in: query, description: The most events in a page. Not for streams., schema: { type: integer, minimum: 1, maximum: 4096, default: 100 } }
        - { name: heartbeat_ms, in: query, description: The longest silence in a stream., schema: { type: integer, minimum: 50, maximum: 60000, default: 5000 } }
        - { name: Last-Event-ID, in: header, description: "An id or a cursor. In a stream it wins over `after` and `cursor`.", schema: { type: string } }
      responses:
        "200":
          description: A page or, if the Accept header names it, a stream.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Page" }
            text/event-stream:
              schema:
                type: string
                description: Unnamed messages hold an Event. The last is named `end`, or is named `problem` and holds a Problem.
        default: { $ref: "#/components/responses/Problem" }
  /v1/events/{id}/state:
    get:
      operationId: getState
      summary: Read the current state of an event's entity
      parameters:
        - { name: id, in: path, required: true, description: An event's id., schema: { type: integer, format: int64, minimum: 0 } }
      responses:
        "200":
          description: The state, byte for byte.
          content:
            application/json:
              schema: {}
        "404": { $ref: "#/components/responses/Problem", description: EVENT_NOT_FOUND or NO_STATE. }
        "410": { $ref: "#/components/responses/Problem", description: ENTITY_GONE. }
        "422": { $ref: "#/components/responses/Problem", description: STATE_TOO_LARGE. }
        default: { $ref: "#/components/responses/Problem" }
  /v1/openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: Read this document
      responses:
        "200":
          description: This document.
          content:
            application/yaml: {}
        default: { $ref: "#/components/responses/Problem" }
components:
  securitySchemes:
    token: { type: http, scheme: bearer }
  responses:
    Problem:
      description: An error.
      content:
        application/problem+json:
          schema: { $ref: "#/components/schemas/Problem" }
  schemas:
    Page:
      type: object
      required: [events, next, more, position, head]
      properties:
        events: { type: array, items: { $ref: "#/components/schemas/Event" } }
        next: { type: string, description: The cursor for what follows. The last page has one too. }
        more: { type: boolean, description: The page ended before the head and before `until`. }
        position: { type: integer, format: int64, description: The id that `next` stands at. }
        head: { type: integer, format: int64, description: The feed's highest id. }
    Event:
      type: object
      required: [id, time, entity_type, entity_id, event_type, tenant_id]
      properties:
        id: { type: integer, format: int64 }
        time: { type: string, format: date-time }
        entity_type: { type: string }
        entity_id: { type: string }
        event_type: { type: string }
        tenant_id: { type: string }
        content_type: { type: string }
        payload: { description: A payload that is JSON. }
        payload_base64: { type: string, contentEncoding: base64, description: Any other payload. }
        metadata: { type: object, additionalProperties: { type: string } }
        state: { description: The entity's current state. }
        state_status: { type: string, enum: [found, gone, none, too_large] }
        cursor: { type: string, description: "In a stream, on the last event of each batch." }
    Problem:
      type: object
      required: [title, status, reason, detail]
      properties:
        title: { type: string }
        status: { type: integer }
        reason: { type: string, description: The cause as a constant. }
        detail: { type: string, description: The cause in words. }
        parameter: { type: string, description: The parameter or header at fault. }
