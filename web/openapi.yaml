openapi: 3.0.3
info:
  title: anchord
  version: "1"
  description: >-
    An append-only transparency log for evidence from confidential runtimes. An answer proves nothing until its
    signatures and proofs have been checked under the log's policy. No error is cacheable.
servers:
  - url: .
security: []
paths:
  /v1/entries:
    post:
      operationId: submit
      summary: Anchor evidence
      description: >-
        Every signature is checked first, and one bad item refuses the request before anything is logged. An object
        that is sent again gets its first index, so it is always safe to retry. A log that is open needs no token.
      security: [{submitter: []}, {}]
      parameters:
        - {name: wait, in: query, description: "Answer 202 once the entries are on disk, with no proofs.", schema: {type: string, enum: [durable]}}
      requestBody:
        required: true
        description: >-
          WCM runtime records, WCM sweeps and signed VSTD-3 roots, mixed freely: one object, an array, JSON Lines or a
          WCM receipt. At most 32 MiB and 16,384 objects, uncompressed. The content type is ignored.
        content:
          application/json:
            schema:
              oneOf: [{$ref: "#/components/schemas/Evidence"}, {type: array, items: {$ref: "#/components/schemas/Evidence"}}]
          application/jsonl:
            schema: {type: string}
      responses:
        "200":
          description: The entries are on disk and under a checkpoint that meets the log's witness policy.
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipts"}}}
        "202":
          description: The entries are on disk, but nothing is proved until they are sent again or their proofs are fetched.
          content: {application/json: {schema: {$ref: "#/components/schemas/Placements"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "408": {description: The body did not arrive in time., content: &problem {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}}
        "413": {description: "Beyond a limit of size, or more new entries than a minute's quota.", content: *problem}
        "415": {description: The body is compressed., content: *problem}
        "429":
          description: This submitter's quota, or share of the work in flight, is used up.
          headers: &retry {Retry-After: {required: true, description: Seconds to wait., schema: {type: integer, minimum: 1}}}
          content: *problem
        "503": &unavailable {$ref: "#/components/responses/Unavailable"}
  /v1/entries/{index}:
    get:
      operationId: getEntry
      summary: One leaf, and its members decoded
      parameters: [&index {$ref: "#/components/parameters/index"}]
      responses:
        "200": {description: The entry., content: {application/json: {schema: {$ref: "#/components/schemas/Entry"}}}}
        "400": &bad {$ref: "#/components/responses/BadRequest"}
        "404": &absent {$ref: "#/components/responses/NotFound"}
        "503": *unavailable
  /v1/entries/{index}/proof:
    get:
      operationId: getProof
      summary: An inclusion proof
      parameters:
        - *index
        - name: checkpoint
          in: query
          description: The latest checkpoint, or the first sealed one that covered the entry, whose cosignatures date it.
          schema: {type: string, enum: [latest, first], default: latest}
      responses:
        "200": {description: "A c2sp.org/tlog-proof, with the leaf as its extra data.", content: &text {text/plain: {schema: {type: string}}}}
        "400": *bad
        "404": *absent
        "503": *unavailable
  /v1/entries/{index}/object:
    get:
      operationId: getObject
      summary: The signed object, from the private archive
      security: [{auditor: []}]
      parameters: [*index]
      responses:
        "200": {description: Its canonical bytes., content: {application/json: {schema: {$ref: "#/components/schemas/Evidence"}}}}
        "400": *bad
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": *absent
        "410": {description: It was erased or never kept., content: *problem}
        "503": *unavailable
  /v1/objects:
    get:
      operationId: getObjects
      summary: Many signed objects, from the private archive
      security: [{auditor: []}]
      parameters:
        - name: index
          in: query
          required: true
          explode: false
          schema: {type: array, minItems: 1, maxItems: 256, items: {type: integer, format: int64, minimum: 0}}
      responses:
        "200":
          description: A line for each index in turn, with its object's canonical bytes or null. It ends early once it holds 1 MiB.
          content: {application/jsonl: {schema: {type: string}}}
        "400": *bad
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": *absent
        "503": *unavailable
  /v1/consistency:
    get:
      operationId: getConsistency
      summary: A proof that one tree extends another
      parameters:
        - {name: old, in: query, required: true, schema: &count {type: integer, format: int64, minimum: 0}}
        - {name: new, in: query, required: true, schema: *count}
      responses:
        "200":
          description: The proof, as RFC 9162 defines it.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [old, new, proof]
                properties: {old: *count, new: *count, proof: &proof {$ref: "#/components/schemas/Proof"}}
        "400": *bad
        "404": *absent
        "503": *unavailable
  /v1/history:
    get:
      operationId: getHistory
      summary: All that the log holds under some keys, or a proof that it holds nothing
      description: Without a seal, it waits until one covers every entry that was acknowledged before it.
      parameters:
        - {name: key, in: query, required: true, schema: {type: array, minItems: 1, maxItems: 64, items: {$ref: "#/components/schemas/Key"}}}
        - {name: seal, in: query, description: The index of the seal to answer under., schema: *count}
        - name: before
          in: query
          description: With one key and a seal, the page of its list that precedes the entry with this index.
          schema: {type: integer, format: int64, minimum: 1}
      responses:
        "200": {description: The history., content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}}
        "400": *bad
        "410": {description: The seal is too old to answer under; start the lookup again., content: *problem}
        "503": *unavailable
  /checkpoint:
    get:
      operationId: getCheckpoint
      summary: The latest checkpoint that meets the witness policy
      responses:
        "200": {description: A c2sp.org/tlog-checkpoint with its cosignatures., content: *text}
        "503": *unavailable
  /tile/{level}/{path}:
    get:
      operationId: getTile
      summary: A tile of hashes (c2sp.org/tlog-tiles)
      parameters:
        - {name: level, in: path, required: true, schema: {type: integer, minimum: 0, maximum: 63}}
        - &tile {$ref: "#/components/parameters/tile"}
      responses:
        "200": {description: Up to 256 hashes of 32 bytes., content: &binary {application/octet-stream: {schema: {type: string, format: binary}}}}
        "404": *absent
        "503": *unavailable
  /tile/entries/{path}:
    get:
      operationId: getEntryBundle
      summary: A bundle of leaves (c2sp.org/tlog-tiles)
      parameters: [*tile]
      responses:
        "200": {description: "Up to 256 leaves, each behind its length as a big-endian uint16.", content: *binary}
        "404": *absent
        "503": *unavailable
  /healthz:
    get:
      operationId: getHealth
      summary: Whether the log still signs
      responses:
        "200": {description: It does., content: *text}
        "503": *unavailable
  /readyz:
    get:
      operationId: getReadiness
      summary: Whether a submission would be stored and a lookup answered
      responses:
        "200": {description: They would., content: *text}
        "503": *unavailable
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics
      responses:
        "200": {description: The metrics., content: *text}
        "404": {description: They are served on an address of their own., content: *problem}
  /openapi.json:
    get:
      operationId: getDescription
      summary: This description
      responses:
        "200": {description: An OpenAPI document., content: {application/json: {schema: {type: object}}}}
components:
  securitySchemes:
    submitter: {type: http, scheme: bearer, description: "A submitter's token, such as the one in submit.token."}
    auditor: {type: http, scheme: bearer, description: "An auditor's token, such as the one in audit.token."}
  parameters:
    index: {name: index, in: path, required: true, description: "In decimal, with no leading zero.", schema: *count}
    tile:
      name: path
      in: path
      required: true
      description: The tile's number in groups of three digits, and the width of a partial tile.
      example: x001/234.p/56
      schema: {type: string, pattern: '^(x\d{3}/)*\d{3}(\.p/\d{1,3})?$'}
  responses:
    BadRequest: {description: A malformed or wrongly signed item or parameter. Do not send it again., content: *problem}
    Unauthorized: {description: There is no valid token., content: *problem}
    Forbidden: {description: "The token has the other role, or the signer is not allowed.", content: *problem}
    NotFound: {description: The log holds no such thing yet., content: *problem}
    Unavailable: {description: "The log is overloaded or halted, or its storage, index or witnesses lag.", headers: *retry, content: *problem}
  schemas:
    Problem:
      description: An RFC 9457 problem document.
      type: object
      additionalProperties: false
      required: [title, status, detail]
      properties:
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        item: {type: integer, minimum: 0, description: "The item at fault, counted from 0, with each record of a receipt as one."}
    Evidence:
      description: A signed WCM runtime record, receipt or sweep, or a signed VSTD-3 root, as its signer wrote it.
      type: object
      additionalProperties: true
    Hex: {type: string, pattern: "^[0-9a-f]{64}$"}
    Digest: {type: string, pattern: "^(sha256|shake256|text):[0-9a-f]{64}$", description: 'Other text than a digest is hashed, and marked "text:".'}
    Proof: {type: array, maxItems: 63, items: {type: string, format: byte, minLength: 44, maxLength: 44}}
    Key:
      description: pair:STREAM:SIGNER, stream:STREAM, signer:SIGNER or model:DIGEST.
      type: string
      pattern: "^(pair|stream|signer|model):"
    Placements:
      type: object
      additionalProperties: false
      required: [entries]
      properties:
        entries:
          description: In the order submitted.
          type: array
          items:
            type: object
            additionalProperties: false
            required: [index, duplicate]
            properties: {index: *count, duplicate: {type: boolean}}
    Receipts:
      type: object
      additionalProperties: false
      required: [checkpoint, entries]
      properties:
        checkpoint: &note {type: string, description: A signed note.}
        entries:
          description: In the order submitted.
          type: array
          items:
            type: object
            additionalProperties: false
            required: [index, duplicate, leaf, proof]
            properties: {index: *count, duplicate: {type: boolean}, leaf: &leaf {type: string, format: byte}, proof: *proof}
    Entry:
      description: Members that the entry's kind lacks are left out.
      type: object
      additionalProperties: false
      required: [index, kind, logged_at, leaf]
      properties:
        index: *count
        kind: {type: string, enum: [record, sweep, root, seal]}
        logged_at: {type: string, format: date-time}
        leaf: *leaf
        signer: {type: string, pattern: "^[A-Za-z0-9_-]{43}$", description: An Ed25519 public key.}
        stream: &hex {$ref: "#/components/schemas/Hex"}
        object: *hex
        epoch: &unsigned {type: integer, minimum: 0, description: Up to 2^64-1.}
        sequence: *unsigned
        event:
          type: string
          enum: [lease_started, renewal_succeeded, lapse_detected, revocation_detected, wipe_requested, wipe_completed, process_terminated]
        occurred_at: {type: string, description: "The signer's time, as RFC 3339 writes it, in any year."}
        cadence_seconds: *count
        previous: &digest {$ref: "#/components/schemas/Digest"}
        weights: *digest
        manifest: *digest
        pages: *unsigned
        aliased: {type: boolean}
        incomplete: {type: boolean}
        readback: *digest
        rolling_root: *hex
        map_root: *hex
        checkpoint: *note
    Included:
      description: A seal, with its inclusion proof under the history's checkpoint.
      type: object
      additionalProperties: false
      required: [index, leaf, proof]
      properties: {index: *count, leaf: *leaf, proof: *proof}
    History:
      type: object
      additionalProperties: false
      required: [version, checkpoint, lists]
      properties:
        version: {type: integer, enum: [1]}
        checkpoint: *note
        seal: {$ref: "#/components/schemas/Included"}
        consistency: *proof
        other_seals: {type: array, maxItems: 16, items: {$ref: "#/components/schemas/Included"}}
        lists: {type: array, maxItems: 512, items: {$ref: "#/components/schemas/List"}}
    List:
      description: A run of one key's entries, in log order. With a proof it ends at the newest; without, it is an earlier page.
      type: object
      additionalProperties: false
      required: [key, entries]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        proof:
          type: object
          additionalProperties: false
          required: [id, count, root, path]
          properties: {id: *hex, count: *count, root: *hex, path: {type: string, format: byte}}
        entries:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [index, leaf]
            properties: {index: *count, leaf: *leaf}
