openapi: 3.0.3
info:
  title: Culvert room API
  version: 1.4.0
  description: |
    Blitz Relay's HTTP API, served in the clear by each relay that has rooms. The routes tagged `pipes` are Culvert's
    own, and answer as the broker does: they borrow from openapi.yaml, so keep the two files together.

    The port for browsers also serves the routes that take a host token, to host tokens only, since a page on https:// cannot
    call this port.

    Paths and the field names of Blitz Relay's routes ignore case. Every path answers a CORS preflight.
    Any request can meet the limits on HTTP in security.md: a plain-text 429 for too many connections, or a 431.
  license: {name: MIT}
servers:
  - {url: "http://127.0.0.1:7771", description: culvert dev}
security:
  - adminToken: []

paths:
  /health:
    get:
      operationId: getHealth
      tags: [relay]
      summary: Check that the relay runs
      security: []
      responses:
        "200": {description: It does}
  /version:
    get:
      operationId: getVersion
      tags: [relay]
      summary: Name the release of Blitz Relay that this stands in for
      responses:
        "200":
          description: The release
          content:
            application/json:
              schema: {type: object, required: [version], properties: {version: {type: string}}}
        "401": {$ref: "#/components/responses/Unauthorized"}

  /rooms:
    get:
      operationId: listRooms
      tags: [rooms]
      summary: List this relay's rooms
      responses:
        "200":
          description: Every room
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Room"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
    post:
      operationId: createRoom
      tags: [rooms]
      summary: Make a persistent room
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                maximumClients: {type: integer, minimum: 0, maximum: 65535, default: 4096}
                displayName: {$ref: "#/components/schemas/DisplayName"}
                isPublic: {type: boolean, default: false, description: A public room starts listed}
                metadata: {$ref: "#/components/schemas/Metadata"}
      responses:
        "200": {$ref: "#/components/responses/Room"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/NotJSON"}
        "503":
          description: The relay is draining, or has its fill of rooms
          content: &explained {application/json: {schema: {type: string, description: Words for the operator}}}
  /rooms/{code}:
    parameters: [&code {$ref: "openapi.yaml#/components/parameters/Code"}]
    get:
      operationId: getRoom
      tags: [rooms]
      summary: Describe a room
      responses:
        "200": {$ref: "#/components/responses/Room"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
    patch:
      operationId: changeRoom
      tags: [rooms]
      summary: Change how a room is described
      security: &adminOrHost [{adminToken: []}, {hostToken: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                displayName: {$ref: "#/components/schemas/DisplayName"}
                metadataToRemove: {type: array, items: {type: string}, description: Applied before the additions}
                metadataToAdd: {$ref: "#/components/schemas/Metadata"}
                listed: {type: boolean, description: Whether the broker lists the room. Culvert only.}
      responses:
        "200": {$ref: "#/components/responses/Room"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/NotJSON"}
    delete:
      operationId: deleteRoom
      tags: [rooms]
      summary: End a room
      security: *adminOrHost
      responses:
        "204": {description: Ended}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
  /rooms/{code}/clients:
    parameters: [*code]
    get:
      operationId: listClients
      tags: [rooms]
      summary: List a room's clients
      responses:
        "200":
          description: The clients, in as much detail as `--client-details` allows
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Client"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
  /rooms/{code}/clients/{id}:
    parameters: [*code, {name: id, in: path, required: true, schema: {type: integer, format: int32}}]
    delete:
      operationId: kickClient
      tags: [rooms]
      summary: Kick a client
      security: *adminOrHost
      responses:
        "204": {description: Kicked}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
  /rooms/{code}/host:
    parameters: [*code]
    delete:
      operationId: removeHost
      tags: [rooms]
      summary: Remove a persistent room's host, so that a client is promoted
      responses:
        "204": {description: Removed}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {description: "The room is ephemeral, or has no host", content: *explained}

  /rooms/{code}/tickets:
    parameters: [*code]
    post:
      operationId: issueRoomTickets
      tags: [pipes]
      summary: Issue tickets to the room's own pipes
      security: *adminOrHost
      parameters:
        - &signature
          name: Culvert-Signature
          in: header
          description: >-
            Required beside the token of a host that has announced a key. See room-protocol.md. A `--cors` file that allows
            `Authorization` allows this too.
          schema: {type: string}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [members]
              properties:
                members: {type: array, minItems: 1, maxItems: 1000, items: {$ref: "#/components/schemas/RoomMember"}}
                ttlSeconds: {$ref: "openapi.yaml#/components/schemas/TTLSeconds"}
      responses:
        "200": {$ref: "openapi.yaml#/components/responses/Tickets"}
        "400": {$ref: "openapi.yaml#/components/responses/Invalid"}
        "401": {$ref: "openapi.yaml#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/OverLimit"}
        "404": {$ref: "openapi.yaml#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/NoTickets"}
        "413": {$ref: "openapi.yaml#/components/responses/TooLarge"}
        "429": {$ref: "openapi.yaml#/components/responses/RateLimited"}
        "503": {$ref: "openapi.yaml#/components/responses/Unavailable"}
  /rooms/{code}/members:
    parameters: [*code]
    get:
      operationId: listPipeMembers
      tags: [pipes]
      summary: List the members of the room's pipes
      security: *adminOrHost
      responses:
        "200": {$ref: "openapi.yaml#/components/responses/Match"}
        "401": {$ref: "openapi.yaml#/components/responses/Unauthorized"}
        "404": {$ref: "openapi.yaml#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/NoBroker"}
  /rooms/{code}/players/{player}:
    parameters:
      - *code
      - $ref: "openapi.yaml#/components/parameters/Player"
      - $ref: "openapi.yaml#/components/parameters/Pipe"
    patch:
      operationId: setPipePermissions
      tags: [pipes]
      summary: Mute or unmute a player in the room's pipes
      description: >-
        It needs no broker to be up, and holds across reconnections and later tickets. A name that nobody in the room has a
        ticket for gets 404.
      security: *adminOrHost
      parameters: [*signature]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "openapi.yaml#/components/schemas/PermissionChange"}}}
      responses:
        "204": {description: In force}
        "400": {$ref: "openapi.yaml#/components/responses/Invalid"}
        "401": {$ref: "openapi.yaml#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/OverLimit"}
        "404": {$ref: "openapi.yaml#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/NoBroker"}
        "413": {$ref: "openapi.yaml#/components/responses/TooLarge"}

components:
  securitySchemes:
    adminToken: {type: http, scheme: bearer, description: "`BLITZ_RELAY_HTTP_ADMIN_TOKEN`"}
    hostToken: {type: http, scheme: bearer, description: What the room's host got in RoomCreated}

  responses:
    Room:
      description: The room
      content: {application/json: {schema: {$ref: "#/components/schemas/Room"}}}
    Invalid: {description: "A value breaks a rule; or, with no body, the JSON is malformed or came too slowly", content: *explained}
    Unauthorized: {description: The token is missing or wrong}
    NotFound: {description: There is no such room or client}
    TooLarge: {description: "The body is over `--max-http-body-bytes`", content: *explained}
    NotJSON: {description: The body is not labelled as JSON}
    OverLimit:
      description: "`limit_reached` or `not_permitted`: the operator's limits on a room's pipes forbid it"
      content: &error {application/json: {schema: {$ref: "openapi.yaml#/components/schemas/Error"}}}
    NoTickets:
      description: "`no_broker`: the relay carries no pipes. `no_public_url`: its broker knows no address that players can reach"
      content: *error
    NoBroker: {description: "`no_broker`: the relay carries no pipes", content: *error}

  schemas:
    DisplayName: {type: string, maxLength: 255, description: At most 255 bytes of UTF-8}
    Metadata: {type: object, description: Keys ignore case, additionalProperties: {type: string}}
    Room:
      type: object
      required:
        [code, kind, isPublic, displayName, maximumClients, connectedClientCount, hasHost, hasPendingHostClaim, metadata]
      properties:
        code: {type: string, pattern: "^[A-HJ-NP-Z2-9]{8}$"}
        kind: {type: integer, enum: [0, 1], description: "0 is ephemeral, and 1 persistent"}
        isPublic: {type: boolean}
        displayName: {$ref: "#/components/schemas/DisplayName"}
        maximumClients: {type: integer}
        connectedClientCount: {type: integer}
        hasHost: {type: boolean}
        hasPendingHostClaim: {type: boolean}
        metadata: {$ref: "#/components/schemas/Metadata"}
    Client:
      type: object
      required: [virtualClientId]
      properties: {virtualClientId: {type: integer, format: int32}, ipAddress: {type: string}, port: {type: integer}}
    RoomMember:
      type: object
      additionalProperties: false
      required: [player, pipe]
      properties:
        virtualClientId: {type: integer, format: int32, description: The client's id in the room. Omit for the host.}
        player: {$ref: "openapi.yaml#/components/schemas/NameOrNumber"}
        pipe: {$ref: "openapi.yaml#/components/schemas/NameOrNumber"}
        send: {type: boolean, default: true}
        receive: {type: boolean, default: true}
        direct: {type: boolean, default: false, description: Needs `--room-allow-direct`}
        bytesPerSecond: {type: integer, minimum: 0}
