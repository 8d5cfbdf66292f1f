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
        - { name: changed, in: query, description: "Published columns, of which an update must have changed one.", schema: { type: array, maxItems: 256, items: { type: string } } }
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
        - { name: Last-Event-ID, in: header, description: "A cursor, as in the `id:` of a stream, or an id. In a stream it wins over `after` and `cursor`.", schema: { type: string } }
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
        - { name: across_tenants, in: query, description: "Follow an entity that now has another tenant than the event, if the caller may see that one.", schema: { type: boolean, default: false } }
      responses:
        "200":
          description: The state, byte for byte.
          content:
            application/json:
              schema: {}
        "404": { $ref: "#/components/responses/Problem", description: EVENT_NOT_FOUND or NO_STATE. }
        "410": { $ref: "#/components/responses/Problem", description: ENTITY_GONE. }
        "422": { $ref: "#/components/responses/Problem", description: STATE_TOO_LARGE or STATE_UNREADABLE. }
        default: { $ref: "#/components/responses/Problem" }
  /v1/events/{id}:
    get:
      operationId: getEvent
      summary: Read one event with its payload
      parameters:
        - { name: id, in: path, required: true, description: An event's id., schema: { type: integer, format: int64, minimum: 0 } }
      responses:
        "200":
          description: The answer.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Event" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/history:
    get:
      operationId: listHistory
      summary: Look through events, newest first and without payloads
      parameters:
        - { name: type, in: query, description: "Entity types.", schema: { type: array, items: { type: string } } }
        - { name: event_type, in: query, description: "Event types.", schema: { type: array, items: { type: string } } }
        - { name: changed, in: query, description: "Published columns, of which an update must have changed one.", schema: { type: array, maxItems: 256, items: { type: string } } }
        - { name: tenant, in: query, description: "Tenants. An empty one means no tenant.", schema: { type: array, items: { type: string } } }
        - { name: entity, in: query, description: "Entity ids.", schema: { type: array, items: { type: string } } }
        - { name: since, in: query, description: "Leave out older events.", schema: { type: string, format: date-time } }
        - { name: until, in: query, description: "Leave out later events.", schema: { type: string, format: date-time } }
        - { name: transaction, in: query, description: "Keep only the events with this `transaction_id`.", schema: { type: integer, format: int64 } }
        - { name: before, in: query, description: "Leave out this id and those above it; a page's `next`.", schema: { type: integer, format: int64 } }
        - { name: limit, in: query, description: "The most events in a page.", schema: { type: integer, minimum: 1, maximum: 1000, default: 50 } }
      responses:
        "200":
          description: The answer.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/History" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/rates:
    get:
      operationId: getRates
      summary: Count recent events by type, in 60 periods
      parameters:
        - { name: minutes, in: query, description: "The length of all periods together.", schema: { type: integer, minimum: 1, maximum: 10080, default: 5 } }
      responses:
        "200":
          description: The answer.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Rates" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/status:
    get:
      operationId: getStatus
      summary: Read the state of the feed and of all around it
      responses:
        "200":
          description: The answer.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Status" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tables:
    get:
      operationId: listTables
      summary: Read what is published of the database's tables, and what is private
      responses:
        "200":
          description: The answer.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Tables" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tables/backfill:
    post:
      operationId: startBackfill
      summary: Begin a tracked type's backfill, unless one is running
      parameters:
        - { name: type, in: query, required: true, description: "A tracked type.", schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Changed" }
        "409": { $ref: "#/components/responses/Problem", description: NOT_TRACKED or TABLE_PROBLEM. }
        default: { $ref: "#/components/responses/Problem" }
  /v1/consumers/forget:
    post:
      operationId: forgetConsumer
      summary: Take a consumer that has gone off the status
      parameters:
        - { name: name, in: query, required: true, description: "The consumer's name.", schema: { type: string } }
        - { name: owner, in: query, description: "The name of its token.", schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Changed" }
        "409": { $ref: "#/components/responses/Problem", description: CONSUMER_RUNNING. }
        default: { $ref: "#/components/responses/Problem" }
  /v1/dead-letters:
    get:
      operationId: listDeadLetters
      summary: Read a page of a consumer's dead letters
      parameters:
        - { name: consumer, in: query, required: true, description: "A consumer's name, or a sink's id.", schema: { type: string } }
        - { name: after, in: query, description: "Begin after this event id; a page's `next`.", schema: { type: integer, format: int64 } }
      responses:
        "200":
          description: The answer.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/DeadLetters" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/dead-letters/retry:
    post:
      operationId: retryDeadLetters
      summary: Have a consumer try dead letters again
      parameters:
        - { name: consumer, in: query, required: true, description: "A consumer's name, or a sink's id.", schema: { type: string } }
        - { name: id, in: query, description: "An event's id. Give this or `all`.", schema: { type: integer, format: int64 } }
        - { name: all, in: query, description: "All of the consumer's dead letters.", schema: { type: boolean } }
      responses:
        "200": { $ref: "#/components/responses/Changed" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/dead-letters/drop:
    post:
      operationId: dropDeadLetters
      summary: Remove dead letters for good
      parameters:
        - { name: consumer, in: query, required: true, description: "A consumer's name, or a sink's id.", schema: { type: string } }
        - { name: id, in: query, description: "An event's id. Give this or `all`.", schema: { type: integer, format: int64 } }
        - { name: all, in: query, description: "All of the consumer's dead letters.", schema: { type: boolean } }
        - { name: count, in: query, description: "With `all` and `latest`, both from a page: spare the letters that have come since that page was read.", schema: { type: integer, format: int64, minimum: 1 } }
        - { name: latest, in: query, description: "A page's `latest`.", schema: { type: string, format: date-time } }
      responses:
        "200": { $ref: "#/components/responses/Changed" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/sinks/replay:
    post:
      operationId: replaySink
      summary: Begin to send a range to a sink again, without moving its checkpoint
      parameters:
        - { name: sink, in: query, required: true, description: "A sink's id.", schema: { type: string } }
        - { name: after, in: query, description: "Begin after this id. Give this or `since`.", schema: { type: integer, format: int64 } }
        - { name: since, in: query, description: "Begin at this time.", schema: { type: string, format: date-time } }
        - { name: until, in: query, description: "End with this id. The default is the head.", schema: { type: integer, format: int64 } }
      responses:
        "200": { $ref: "#/components/responses/Changed" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/sinks/cancel-replay:
    post:
      operationId: cancelReplay
      summary: End a sink's replay, whichever replica sends it
      parameters:
        - { name: sink, in: query, required: true, description: "A sink's id.", schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Changed" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/sinks/rewind:
    post:
      operationId: rewindSink
      summary: Move a sink's checkpoint
      parameters:
        - { name: sink, in: query, required: true, description: "A sink's id.", schema: { type: string } }
        - { name: after, in: query, description: "Begin after this id. Give this or `since`.", schema: { type: integer, format: int64 } }
        - { name: since, in: query, description: "Begin at this time.", schema: { type: string, format: date-time } }
        - { name: skip, in: query, description: "Allow a move forwards.", schema: { type: boolean } }
      responses:
        "200": { $ref: "#/components/responses/Changed" }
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
    Changed:
      description: The change is made. It needs an admin's token and, from a browser, a page of the same origin.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Change" }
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
      required: [id, time, entity_type, entity_id, event_type, tenant_id, transaction_id]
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
        transaction_id: { type: integer, format: int64, description: "The id of the first event that its transaction wrote." }
        changed: { type: array, items: { type: string }, description: "On `updated`, of a type with changes: the published columns that changed." }
        previous: { type: object, description: "Their old values, and on `deleted` the whole last state." }
        erased: { type: boolean, description: "Erasure has removed the content type, the payload, the metadata and the changes." }
        state: { description: The entity's current state. }
        state_status: { type: string, enum: [found, gone, none, too_large, unreadable] }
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
    History:
      type: object
      required: [events]
      properties:
        events: { type: array, items: { $ref: "#/components/schemas/Event" } }
        next: { type: integer, format: int64, description: "The `before` of the following page. A page can be empty and not the last." }
    Rates:
      type: object
      required: [start, end, step_seconds, events, estimated]
      properties:
        start: { type: string, format: date-time }
        end: { type: string, format: date-time, description: "The time of the answer. It lies in the last period, which has not ended." }
        step_seconds: { type: number }
        events: { type: object, additionalProperties: { type: array, items: { type: integer } }, description: "By entity type, the events in each period." }
        estimated: { type: boolean, description: "The counts come from a sample." }
    Status:
      type: object
      required: [name, time, health, alerts, head, types, consumers, sources, sinks, dead_letters, admin]
      properties:
        name: { type: string }
        time: { type: string, format: date-time }
        health: { type: string, enum: [ok, warning, critical] }
        alerts: { type: array, items: { $ref: "#/components/schemas/Alert" } }
        head: { type: integer, format: int64 }
        waiting: { $ref: "#/components/schemas/Backlog", description: "Events without an id. Absent for a limited token." }
        types: { type: array, items: { $ref: "#/components/schemas/Type" } }
        pattern_warnings: { type: array, items: { $ref: "#/components/schemas/PatternWarning" }, description: "Absent for a limited token." }
        consumers: { type: array, items: { $ref: "#/components/schemas/Consumer" } }
        sources: { type: array, items: { $ref: "#/components/schemas/Connector" } }
        sinks: { type: array, items: { $ref: "#/components/schemas/Connector" } }
        dead_letters: { type: array, items: { $ref: "#/components/schemas/LetterCount" } }
        admin: { type: boolean, description: "The caller may make changes." }
    Alert:
      type: object
      required: [severity, kind, name, message]
      properties:
        severity: { type: string, enum: [warning, critical] }
        kind: { type: string, enum: [feed, type, pattern, table, consumer, source, sink, dead_letters] }
        name: { type: string }
        message: { type: string }
    Backlog:
      type: object
      required: [events, more, seconds]
      properties:
        events: { type: integer, format: int64 }
        more: { type: boolean, description: "Counting stopped at its bound." }
        seconds: { type: number, description: The age of the oldest. }
    Type:
      type: object
      required: [name, floor]
      properties:
        name: { type: string }
        floor: { type: integer, format: int64 }
        table: { type: string, description: "Set if the type is tracked." }
        pattern: { type: string, description: "The pattern that tracked it." }
        problem: { type: string, description: "Why changes are or were not captured." }
        disagreement: { type: string, description: "How a running replica's definition differs from the one in force." }
        backfill: { type: string, enum: ["off", running, finished] }
        backfill_rows: { type: integer, format: int64 }
    PatternWarning:
      type: object
      description: Something that a pattern does not do, although it seems to ask for it.
      required: [pattern, message]
      properties:
        pattern: { type: string }
        table: { type: string, description: "Absent if the warning is about the pattern itself." }
        message: { type: string }
    Tables:
      type: object
      required: [tables, complete, may_backfill]
      properties:
        tables: { type: array, items: { $ref: "#/components/schemas/Table" } }
        complete: { type: boolean, description: "Private tables and columns are named too, as they are for an admin whose token is not limited." }
        may_backfill: { type: boolean, description: "The caller may start the backfill of a type that it sees." }
    Table:
      type: object
      required: [name, types]
      properties:
        name: { type: string }
        types: { type: array, items: { $ref: "#/components/schemas/TrackedType" }, description: "The types that track it." }
        private: { type: array, items: { type: string }, description: "The columns that no event shows. Only if `complete`." }
        warnings: { type: array, items: { type: string }, description: "Why a pattern has skipped it, or some of it. Absent for a limited token." }
    TrackedType:
      type: object
      required: [name, key, columns, changes, history, backfill]
      properties:
        name: { type: string }
        pattern: { type: string, description: "The pattern that tracked it." }
        key: { type: array, items: { type: string } }
        columns: { type: array, items: { type: string }, description: "The published columns, under the names that consumers see." }
        tenant: { type: string, description: "The tenant's column. Only if `complete`." }
        soft_delete: { type: string, description: "The column that marks a row as deleted. Only if `complete`." }
        where: { type: string, description: "The condition that a published row meets. Only if `complete`." }
        changes: { type: boolean }
        history: { type: boolean }
        problem: { type: string, description: "Why changes are or were not captured." }
        disagreement: { type: string, description: "How a running replica's definition differs from the one in force." }
        backfill: { type: string, enum: ["off", running, finished] }
        backfill_rows: { type: integer, format: int64 }
    Consumer:
      type: object
      required: [name, owner, connection, state, checkpoint, lag, copies, seen]
      properties:
        name: { type: string, description: "A consumer's name, or a connection's address." }
        owner: { type: string, description: "The name of its token." }
        connection: { type: boolean, description: "A stream whose client sends no reports." }
        state: { type: string, enum: [idle, active, behind, stuck, disconnected] }
        types: { type: array, items: { type: string } }
        event_types: { type: array, items: { type: string } }
        changed: { type: array, items: { type: string } }
        tenants: { type: array, items: { type: string } }
        entities: { type: array, items: { type: string } }
        checkpoint: { type: integer, format: int64 }
        last_sent: { type: integer, format: int64, description: "The last event sent to a connection." }
        lag: { $ref: "#/components/schemas/Backlog" }
        copies: { type: integer, format: int64, description: "Running copies." }
        seen: { type: string, format: date-time }
        last_error: { type: string }
        last_error_at: { type: string, format: date-time }
        attempts: { type: integer, format: int64, description: "Present failures in a row." }
        pending_erasure: { type: integer, format: int64, description: "The id that it must reach to have passed every erasure." }
        slowest_shard: { $ref: "#/components/schemas/Shard" }
        copy: { $ref: "#/components/schemas/Copy" }
    Shard:
      type: object
      description: The shard of a group that its checkpoint is of.
      required: [index, count]
      properties:
        index: { type: integer, format: int64 }
        count: { type: integer, format: int64 }
    Copy:
      type: object
      description: How far a mirror of tracked types has come.
      required: [phase]
      properties:
        phase: { type: string, enum: [filling, catching up, consistent] }
        as_of: { type: string, format: date-time, description: "The instant of the producer that its tables show." }
    Connector:
      type: object
      required: [id, kind, state]
      properties:
        id: { type: string }
        kind: { type: string }
        state: { type: string, enum: [running, standby, retrying, disconnected, stuck, stopped, finished, down] }
        since: { type: string, format: date-time }
        last_error: { type: string }
        last_error_at: { type: string, format: date-time }
        warning: { type: string, description: "Names the types that the sink reads and its producer does not know." }
        remote: { type: boolean, description: "The sink reads another feed." }
        copy: { $ref: "#/components/schemas/Copy" }
        checkpoint: { type: integer, format: int64 }
        head: { type: integer, format: int64 }
        dead_letters: { type: integer, format: int64 }
        replay: { $ref: "#/components/schemas/Replay" }
    Replay:
      type: object
      required: [state, began, after, until, position, done, total, delivered, rejected]
      properties:
        state: { type: string, enum: [running, finished, cancelled, failed], description: "One whose events were all rejected has failed." }
        began: { type: string, format: date-time }
        after: { type: integer, format: int64 }
        until: { type: integer, format: int64 }
        position: { type: integer, format: int64 }
        done: { type: integer, format: int64, description: "The ids that it has passed, without skipped ones." }
        total: { type: integer, format: int64, description: "The ids in its range, without skipped ones; 0 if unknown." }
        delivered: { type: integer, format: int64, description: The events up to position that the sink took. }
        rejected: { type: integer, format: int64, description: The events up to position that became dead letters. }
        error: { type: string }
    LetterCount:
      type: object
      required: [consumer, count]
      properties:
        consumer: { type: string }
        count: { type: integer, format: int64 }
    DeadLetters:
      type: object
      required: [dead_letters, count]
      properties:
        count: { type: integer, format: int64, description: "The letters of all pages." }
        latest: { type: string, format: date-time, description: "When the last of those failed." }
        dead_letters: { type: array, items: { $ref: "#/components/schemas/DeadLetter" } }
        next: { type: integer, format: int64, description: "The `after` of the following page." }
    DeadLetter:
      type: object
      required: [event, error, attempts, failed_at, retry]
      properties:
        event: { $ref: "#/components/schemas/Event" }
        error: { type: string }
        attempts: { type: integer, format: int64 }
        failed_at: { type: string, format: date-time }
        retry: { type: boolean, description: "It waits to be tried again." }
    Change:
      type: object
      properties:
        dead_letters: { type: integer, format: int64, description: "How many were changed." }
        checkpoint: { type: integer, format: int64, description: "A sink's new checkpoint." }
