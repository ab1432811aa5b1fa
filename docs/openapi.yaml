openapi: 3.0.3
info:
  title: Culvert broker API
  version: "1"
  description: |
    The broker issues tickets, ranks regions, controls matches and finds rooms. A relay's room API is in
    openapi-rooms.yaml.

    Routes that take an API key refuse unknown fields. Clients must ignore reply fields, error codes and transports
    that they do not know. No route redirects.

    Renewal, regions, a room's code and a public room list send CORS headers for any origin. No other route does.

    A kick, mute, change of hearing or end waits for the match's relay. That takes one round trip to it, or up to a second
    if the order has to wait for a heartbeat. For 3 s after the broker's store was empty or unreachable, relays are refilling
    it, and a request that would place a match, move one or deny knowing one is held.

    Any request can meet the limits on HTTP in security.md: a plain-text 429 for too many connections, or a 431.

    ## How an app's limits count

    - A request counts once for each ticket, each KiB of its body, and each 100 kicks and mutes that its match holds.
      Each 100 bytes of a kick's reason count as another kick.
    - Describing a match counts ten times. So does its usage, and once more for each 100 players.
    - A write of hearing lists adds one for each 4 KiB of those that the match already has.
    - A match counts by how long the store must keep it empty: once for each 15 minutes, which is a new match with the
      default `ttlSeconds`, and as much again for each 10 kicks and mutes, or each KiB of lists, that it holds. A kick, a
      mute or a KiB of lists in an empty match counts once. Matches with players, ends and renewals are free.
    - Renewals have allowances of their own, of the same size. One player gets a 200th of that rate, and at least 1 a second.
    - A change that `--max-app-orders` refuses is stored, but can take a minute to reach the relay unless it is repeated.
  license: {name: MIT}
servers:
  - {url: "http://127.0.0.1:7700", description: culvert dev}
security:
  - apiKey: []

paths:
  /v1/tokens:
    post:
      operationId: issueTickets
      tags: [tickets]
      summary: Issue tickets, all or none
      callbacks: {events: {$ref: "#/components/callbacks/Events"}}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TokenRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/Tickets"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/tokens/renew:
    post:
      operationId: renewTicket
      tags: [tickets]
      summary: Issue a fresh ticket for the same grant, on the match's current relay
      description: >-
        It needs no body, and works for 24 hours from the grant's first ticket. The ticket is good for 5 minutes. After
        `unauthorized` or `unknown_match`, ask the game server for a new ticket.
      security: [{renewalSecret: []}]
      parameters:
        - name: lost
          in: query
          description: >-
            The `relay.run` of a relay that the player has lost or finds silent. The broker checks that relay, which can
            hold the request for 1.5 s, and moves the match if it does not answer. A relay that was heard from in the last
            200 ms is not checked, so ask again if the same run comes back and still cannot be reached. Any other run is
            ignored, and so is a report from a room's match, which cannot move.
          schema: {type: string}
      responses:
        "200":
          description: The ticket
          content: {application/json: {schema: {$ref: "#/components/schemas/Ticket"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410":
          description: "`kicked` or `match_ended`: do not rejoin"
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/matches/{match}:
    parameters: [{$ref: "#/components/parameters/Match"}]
    get:
      operationId: getMatch
      tags: [matches]
      summary: Describe a match's relay, pipes and members
      description: The broker asks the relay, and lists at most 10,000 members.
      responses:
        "200": {$ref: "#/components/responses/Match"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: endMatch
      tags: [matches]
      summary: End a match, and void its tickets
      parameters: [{$ref: "#/components/parameters/Reason"}]
      responses:
        "202": {$ref: "#/components/responses/Unconfirmed"}
        "204": {description: "Ended, or there was no such match"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/matches/{match}/usage:
    parameters: [{$ref: "#/components/parameters/Match"}]
    get:
      operationId: getUsage
      tags: [matches]
      summary: Count each player's seconds and bytes so far
      description: >-
        The broker asks the relay for its latest counts, and after 2.5 s gives those that it last reported. They are final
        once an end has been answered with 204. It answers for an hour after the match has ended, or until its name is used
        again. A message that is sent again after a failover counts again. Direct paths and rooms' pipes are not counted.
      responses:
        "200":
          description: The players, by name
          content: {application/json: {schema: {$ref: "#/components/schemas/Usage"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/matches/{match}/players/{player}:
    parameters:
      - $ref: "#/components/parameters/Match"
      - $ref: "#/components/parameters/Player"
      - $ref: "#/components/parameters/Pipe"
    delete:
      operationId: kickPlayer
      tags: [matches]
      summary: Kick a player, and void the tickets issued so far
      parameters: [{$ref: "#/components/parameters/Reason"}]
      responses:
        "202": {$ref: "#/components/responses/Unconfirmed"}
        "204": {description: "Kicked, or there was no such match"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}
    patch:
      operationId: setPermissions
      tags: [matches]
      summary: Mute or unmute a player, or change its hearing
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PermissionChange"}}}
      responses: &enforced
        "202": {$ref: "#/components/responses/Unconfirmed"}
        "204": {description: The relay enforces it}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/matches/{match}/hearing:
    parameters:
      - $ref: "#/components/parameters/Match"
      - {name: pipe, in: query, required: true, schema: {$ref: "#/components/schemas/Name"}}
    patch:
      operationId: setHearing
      tags: [matches]
      summary: Replace some listeners' lists in a pipe's hearing table
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/HearingChange"}}}
      responses: *enforced

  /v1/regions:
    get:
      operationId: listRegions
      tags: [regions]
      summary: List the regions that can take a match, and where to probe them
      security: []
      responses:
        "200":
          description: The regions, by id
          content: {application/json: {schema: {$ref: "#/components/schemas/RegionList"}}}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/regions/best:
    post:
      operationId: rankRegions
      tags: [regions]
      summary: Rank the regions for a player or a party
      description: It ignores unknown fields, takes a body of up to 256 KiB, and ranks a list that is up to 250 ms old.
      security: []
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RankRequest"}}}
      responses:
        "200":
          description: The ranking, best first
          content: {application/json: {schema: {$ref: "#/components/schemas/Ranking"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/rooms:
    get:
      operationId: listRooms
      tags: [rooms]
      summary: Page through the listed rooms, by code
      description: Needs no key on a broker with `--public-room-list`.
      security: [{apiKey: []}, {}]
      parameters:
        - {name: region, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: A page, which can be short or empty. Only a missing `next` ends the list.
          content: {application/json: {schema: {$ref: "#/components/schemas/RoomList"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/rooms/{code}:
    parameters: [{$ref: "#/components/parameters/Code"}]
    get:
      operationId: findRoom
      tags: [rooms]
      summary: Find the relay that holds a room
      security: []
      responses:
        "200":
          description: Where the room is
          content: {application/json: {schema: {$ref: "#/components/schemas/RoomLocation"}}}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/relays:
    get:
      operationId: listRelays
      tags: [operations]
      summary: Page through the relays, by id
      security: [{adminToken: []}]
      parameters: [{$ref: "#/components/parameters/After"}]
      responses:
        "200":
          description: Up to 500 relays
          content: {application/json: {schema: {$ref: "#/components/schemas/RelayList"}}}
        <<: &adminRefusals
          "401": {$ref: "#/components/responses/Unauthorized"}
          "404": {$ref: "#/components/responses/NotFound"}
          "429": {$ref: "#/components/responses/RateLimited"}
          "503": {$ref: "#/components/responses/Unavailable"}
  /v1/relays/{id}/drain:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    post:
      operationId: drainRelay
      tags: [operations]
      summary: Give a relay no new matches or rooms, and move its matches at its drain timeout
      description: A match with nowhere to go stays, until a ticket is asked for and another relay can take it. Rooms stay too.
      security: [{adminToken: []}]
      responses: &ordered
        "202": {$ref: "#/components/responses/Unconfirmed"}
        "204": {description: The relay has obeyed}
        <<: *adminRefusals
    delete:
      operationId: undrainRelay
      tags: [operations]
      summary: Undo a drain, unless a signal started it
      security: [{adminToken: []}]
      responses:
        "409": {description: "`invalid_request`: the relay is shutting down", content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
        <<: *ordered
  /v1/admin/matches:
    get:
      operationId: adminListMatches
      tags: [operations]
      summary: Page through every app's matches that have members on a live relay, by name
      security: [{adminToken: []}]
      parameters:
        - {name: prefix, in: query, description: The start of the name, schema: {type: string}}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: A page, which can be short or empty. Only a missing `next` ends the list.
          content: {application/json: {schema: {$ref: "#/components/schemas/AdminMatchList"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        <<: *adminRefusals
  /v1/admin/players/{player}/matches:
    parameters: [{$ref: "#/components/parameters/Player"}]
    get:
      operationId: adminFindPlayer
      tags: [operations]
      summary: Find the matches that a player is in, in every app
      description: The broker asks every live relay. It runs two searches at once.
      security: [{adminToken: []}]
      responses:
        "200":
          description: The matches, by name
          content: {application/json: {schema: {$ref: "#/components/schemas/PlayerMatches"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        <<: *adminRefusals
  /v1/admin/apps/{app}/matches/{match}:
    parameters: [{$ref: "#/components/parameters/App"}, {$ref: "#/components/parameters/Match"}]
    get:
      operationId: adminGetMatch
      tags: [operations]
      summary: Describe a match of any app
      security: [{adminToken: []}]
      responses:
        "200": {$ref: "#/components/responses/Match"}
        "400": {$ref: "#/components/responses/Invalid"}
        <<: *adminRefusals
    delete:
      operationId: adminEndMatch
      tags: [operations]
      summary: End a match of any app
      description: A room's match is refused. End the room.
      security: [{adminToken: []}]
      responses: &removed
        "202": {$ref: "#/components/responses/Unconfirmed"}
        "204": {description: "The relay has obeyed, or there was nothing to remove"}
        "400": {$ref: "#/components/responses/Invalid"}
        <<: *adminRefusals
  /v1/admin/apps/{app}/matches/{match}/players/{player}:
    parameters:
      - $ref: "#/components/parameters/App"
      - $ref: "#/components/parameters/Match"
      - $ref: "#/components/parameters/Player"
      - $ref: "#/components/parameters/Pipe"
    delete:
      operationId: adminKickPlayer
      tags: [operations]
      summary: Kick a player from a match of any app
      security: [{adminToken: []}]
      responses:
        "409": {$ref: "#/components/responses/Conflict"}
        <<: *removed
  /v1/admin/rooms:
    get:
      operationId: adminListRooms
      tags: [operations]
      summary: Page through the rooms of live relays, listed or not, by code
      security: [{adminToken: []}]
      parameters:
        - {name: prefix, in: query, description: The start of the code, schema: {type: string}}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: A page, which can be short or empty. Only a missing `next` ends the list.
          content: {application/json: {schema: {$ref: "#/components/schemas/AdminRoomList"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        <<: *adminRefusals
  /v1/admin/rooms/{code}:
    parameters: [{$ref: "#/components/parameters/Code"}]
    get:
      operationId: adminGetRoom
      tags: [operations]
      summary: Describe a room, listed or not
      description: The broker asks the relay.
      security: [{adminToken: []}]
      responses:
        "200":
          description: The room
          content: {application/json: {schema: {$ref: "#/components/schemas/AdminRoom"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        <<: *adminRefusals
    delete:
      operationId: adminEndRoom
      tags: [operations]
      summary: End a room, and its match
      security: [{adminToken: []}]
      responses: *removed
  /v1/admin/rooms/{code}/clients/{id}:
    parameters:
      - $ref: "#/components/parameters/Code"
      - {name: id, in: path, required: true, description: A virtual client id, schema: {type: integer, minimum: 1}}
    delete:
      operationId: adminKickClient
      tags: [operations]
      summary: Kick a client from a room
      security: [{adminToken: []}]
      responses: *removed
  /health:
    get:
      operationId: getHealth
      tags: [operations]
      summary: Check that the store answers
      security: []
      responses:
        "200":
          description: Ready, with or without relays
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {type: string, enum: [ok]}}}
        "429": {$ref: "#/components/responses/RateLimited"}
        "503": {$ref: "#/components/responses/Unavailable"}
    head:
      operationId: headHealth
      tags: [operations]
      summary: As GET, with no body
      security: []
      responses: {"200": {description: Ready}, "429": {description: Rate-limited}, "503": {description: Not ready}}
  /.well-known/jwks.json:
    get:
      operationId: getKeys
      tags: [tickets]
      summary: List the public signing keys
      security: []
      responses:
        "200":
          description: A JSON Web Key Set
          content: {application/json: {schema: {$ref: "#/components/schemas/KeySet"}}}
        "429": {$ref: "#/components/responses/RateLimited"}
    head:
      operationId: headKeys
      tags: [tickets]
      summary: As GET, with no body
      security: []
      responses: {"200": {description: There are keys}, "429": {description: Rate-limited}}

  /v1/relays/heartbeat:
    post:
      operationId: heartbeat
      summary: Report a relay's state, and take its orders
      <<: &internal
        x-internal: true
        tags: [internal]
        description: Between Culvert's own processes. The bodies are defined in internal/control/heartbeat, and may change.
        security: [{relayCredential: []}]
        requestBody: {required: true, content: {application/json: {schema: {type: object}}}}
        responses:
          "200": {description: Accepted, content: {application/json: {schema: {type: object}}}}
          default: {description: Refused, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
  /v1/relays/watch:
    post:
      operationId: watchOrders
      summary: Wait up to 5 s for a relay's next orders
      <<: *internal
  /v1/relays/tickets:
    post:
      operationId: signRoomTickets
      summary: Sign tickets for one of a relay's rooms
      <<: *internal

components:
  securitySchemes:
    apiKey: {type: http, scheme: bearer, description: "A key from `CULVERT_API_KEYS`, without its app"}
    adminToken: {type: http, scheme: bearer, description: "`CULVERT_ADMIN_TOKEN`. With none set, its routes answer 404."}
    renewalSecret: {type: http, scheme: bearer, description: From the relay's reply to a join}
    relayCredential: {type: http, scheme: bearer, description: "Derived from `CULVERT_RELAY_SECRET`"}

  callbacks:
    Events:
      "{$CULVERT_WEBHOOKS}":
        post:
          summary: An event, posted to the URL that the operator has set for the app
          description: >-
            Signed as the Standard Webhooks specification says. Events come at least once, and one at a time for each match.
            Each broker delivers for up to 32 of an app's matches at once. If a name is reused while the earlier match's relay
            is silent, that match's last events can follow the new one's first, so tell them apart by `instance`. After a lost
            store, `match.started` and `member.joined` come again, with the same ids unless the match had moved, and a match
            that was empty may get no `match.ended`.
          security: []
          parameters:
            - {name: webhook-id, in: header, required: true, description: The same for each delivery, schema: {type: string}}
            - {name: webhook-timestamp, in: header, required: true, description: Of this delivery, schema: {type: integer, format: int64}}
            - {name: webhook-signature, in: header, required: true, description: One for each API key of the app, schema: {type: string}}
          requestBody:
            required: true
            content: {application/json: {schema: {$ref: "#/components/schemas/Event"}}}
          responses:
            2XX: {description: Taken}
            default: {description: "Tried again for an hour, as is a redirect or no answer within 5 s. The pause doubles from a second to a minute."}
  parameters:
    Reason:
      name: reason
      in: query
      description: >-
        One line of at most 256 bytes, which those who are removed get as their error's message, and other players do not.
        A player who is offline gets it on renewal, unless the match has ended and its name is in use again.
      schema: {type: string, maxLength: 256}
    Match: {name: match, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
    Player: {name: player, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
    Pipe: {name: pipe, in: query, description: One pipe in place of all, schema: {$ref: "#/components/schemas/Name"}}
    Code: {name: code, in: path, required: true, description: "A room's code, in any case", schema: {type: string}}
    App: {name: app, in: path, required: true, description: "`:rooms` for a room's match", schema: {type: string}}
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 50}}
    After: {name: after, in: query, description: The `next` of the page before, schema: {type: string}}

  responses:
    Tickets:
      description: One ticket for each member, in order
      content:
        application/json:
          schema:
            type: object
            required: [tickets]
            properties: {tickets: {type: array, items: {$ref: "#/components/schemas/Ticket"}}}
    Match:
      description: The match
      content: {application/json: {schema: {$ref: "#/components/schemas/Match"}}}
    Invalid:
      description: >-
        `invalid_request`: the body is malformed or came too slowly, or a field is missing, repeated or out of range.
        `unknown_field`: the route does not take a field, at least in that case of letters.
        `unknown_region`: relays have reported in the last 10 minutes, but none from that region.
      content: &error {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Unauthorized: {description: "`unauthorized`: the key, token or secret is missing or wrong, or a renewal's grant is over 24 hours old", content: *error}
    Unconfirmed:
      description: "`unconfirmed`: the order is stored, but the relay has been silent for 3.25 s, and may be carrying on without it"
      content: *error
    NotFound:
      description: >-
        `unknown_match`: it was forgotten, has ended, or was lost together with its relay. `unknown_room`: no live relay holds
        the code. `not_found`: the admin routes are off.
      content: *error
    Conflict:
      description: >-
        `limit_reached`: the match holds too many kicks and mutes, which count one for each player, pipe and permission, or
        its hearing lists would be too large. Each list also counts its pipe's name, and an emptied one its two names for 26 hours.
        `unsupported_version`: its relay is too old for roles.
        `no_public_url`: players could not renew at any address that the broker knows for itself, so set `--public-url`.
      content: *error
    TooLarge: {description: "`too_large`: the body is over the limit that the message names", content: *error}
    RateLimited:
      description: "`rate_limited`: the app or the address is over a limit, whose flag the message names"
      headers: &retry {Retry-After: {required: true, description: Seconds, schema: {type: integer, minimum: 1}}}
      content: *error
    Unavailable:
      description: >-
        `no_relay`: each live relay is full, draining, too old for the match's roles, or has the app at its share.
        `unavailable`: the broker is stopping, its store is away, unfit or full (1,000,000 matches in memory), or a relay did
        not confirm an order that is stored nowhere else.
      headers: *retry
      content: *error

  schemas:
    Usage:
      type: object
      required: [match, instance, ended, players]
      properties:
        match: {type: string}
        instance: {type: string, description: New each time that the name is reused}
        ended: {type: boolean}
        players:
          type: array
          items:
            type: object
            required: [player, seconds, bytesSent, bytesReceived]
            properties:
              player: {type: string}
              seconds: {type: number, description: "Spent connected to any pipe, including the time that a relay takes to notice a silent player"}
              bytesSent: {type: integer, format: int64, description: "Payload that reached the relay, once however many receive it, and even if it was refused"}
              bytesReceived: {type: integer, format: int64, description: "Payload that the relay queued for the player, even if it was then dropped as stale"}
    Event:
      type: object
      required: [type, timestamp, data]
      properties:
        type:
          type: string
          description: |
            Later versions add types and reasons.

            - `match.started`: its first member joins, or it is ended before that. A match whose tickets just expire has no events.
            - `match.moved`: a member reaches another relay, or a restarted one.
            - `match.ended`: all its members have left. The reason is `match_ended` for a DELETE, `expired` once it has been
              empty and forgotten, or `lost` if it was forgotten with members.
            - `member.joined`: a player enters a pipe.
            - `member.away`: its connection ends (`connection_lost`, `timeout`), its match moves (`moved`), or its relay has
              been silent for up to 15 s (`connection_lost`).
            - `member.returned`: it is back within the relay's `--hold`, on any relay.
            - `member.left`: it leaves (`left`), is removed (`kicked`, `replaced`, `match_ended`), or stays away for the hold,
              and then has the reason that it was away for.
        timestamp: {type: string, format: date-time}
        data:
          type: object
          required: [app, match, instance]
          properties:
            app: {type: string}
            match: {type: string}
            instance: {type: string}
            relay: {type: string, description: In match.started and match.moved}
            region: {type: string, description: In match.started and match.moved}
            pipe: {type: string, description: In a member's events}
            player: {type: string, description: In a member's events}
            reason: {type: string, description: "In match.ended, member.away and member.left"}
            message: {type: string, description: The game's own reason for a kick or an end}
            seconds: {type: number, description: In member.left}
            bytesSent: {type: integer, format: int64, description: In member.left}
            bytesReceived: {type: integer, format: int64, description: In member.left}
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            code:
              type: string
              example: unknown_region
              description: Each response says which codes it has. An unknown route is a 404 with `not_found`, and a wrong method a 405.
            message: {type: string, description: Names the field and the cure}
    Name:
      type: string
      minLength: 1
      maxLength: 128
      description: 1 to 128 bytes of UTF-8 without control characters, other than `.` and `..`. Compared exactly.
    NameOrNumber:
      description: A number is taken as written, so 76561198000000001 keeps every digit and 42.0 is not 42.
      oneOf: [{$ref: "#/components/schemas/Name"}, {type: number}]
    TTLSeconds: {type: integer, minimum: 1, maximum: 3600, default: 300, description: How long a ticket can wait}

    TokenRequest:
      type: object
      description: A null is the same as leaving a field out.
      additionalProperties: false
      required: [match, members]
      properties:
        match: {$ref: "#/components/schemas/NameOrNumber"}
        members: {type: array, minItems: 1, maxItems: 1000, items: {$ref: "#/components/schemas/Member"}}
        region: {type: string, description: Where a new match is placed. It never moves a match.}
        players:
          type: array
          maxItems: 1000
          description: Has a new match placed where it is best for them all. It cannot be given together with `region`.
          items: {$ref: "#/components/schemas/Measurements"}
        stayInRegion: {type: boolean, default: false, description: Forbids a failover to another region}
        ttlSeconds: {$ref: "#/components/schemas/TTLSeconds"}
    Member:
      type: object
      additionalProperties: false
      required: [player, pipe]
      properties:
        player: {$ref: "#/components/schemas/NameOrNumber"}
        pipe: {$ref: "#/components/schemas/NameOrNumber"}
        send: {type: boolean, default: true}
        receive: {type: boolean, default: true}
        direct: {type: boolean, default: false, description: Lets others who have it too learn the member's address}
        bytesPerSecond: {type: integer, minimum: 0, description: A cap on sending. 0 leaves it to the relay.}
        hearing: {$ref: "#/components/schemas/Hearing"}
        hidden: {type: boolean, default: false, description: In no other player's roster. It cannot have `send` or `direct`.}
        metadata: {type: string, maxLength: 1024, description: "Up to 1,024 bytes of UTF-8, shown in every roster"}
        loudest: {type: integer, minimum: 0, maximum: 32, description: "Speakers heard at a time, of messages with a level. 0 is all."}
        director: {type: boolean, default: false, description: May write the pipe's hearing table over its own connection}
    Hearing:
      type: string
      enum: [all, listed, everything]
      description: >-
        `all`, the default, gets broadcasts and messages addressed to it. `listed` gets those only from the speakers on its list.
        `everything` also gets messages addressed to others.
    Ticket:
      type: object
      description: Hand it, unchanged, to its player and nobody else.
      required: [app, match, pipe, player, token, expiresAt, broker, relay]
      properties:
        app: {type: string}
        match: {$ref: "#/components/schemas/Name"}
        pipe: {$ref: "#/components/schemas/Name"}
        player: {$ref: "#/components/schemas/Name"}
        token: {type: string, description: "Works once, on this run of the relay. Clients treat it as opaque."}
        expiresAt: {type: string, format: date-time}
        broker: {type: string, description: The URL at which to renew}
        brokerPin: {type: string, description: "SHA-256 of the SubjectPublicKeyInfo of the broker's TLS key, in hex, if no authority vouches for it"}
        relay:
          type: object
          required: [id, run, region, certificateHashes, endpoints]
          properties:
            id: {type: string}
            run: {type: string, description: New each time the relay starts}
            region: {type: string}
            certificateHashes: {$ref: "#/components/schemas/CertificateHashes"}
            endpoints:
              type: array
              items:
                type: object
                required: [transport, url]
                properties:
                  transport: {type: string, example: quic}
                  url: {type: string}
                  proxied:
                    type: boolean
                    default: false
                    description: A TLS proxy answers there, or a relay whose domain is about to get its first certificate. Verify its certificate as usual, whatever the hashes.
                  preferred:
                    type: boolean
                    default: false
                    description: The best way in for a client that can send sealed datagrams.
    CertificateHashes:
      type: array
      description: SHA-256 of certificates, in hex, of which the relay shows one. With none, verify it as usual.
      items: {type: string, pattern: "^[0-9a-f]{64}$"}
    KeySet:
      type: object
      required: [keys]
      properties:
        keys:
          type: array
          items:
            type: object
            required: [kty, crv, x, kid, use, alg]
            properties:
              kty: {type: string, example: OKP}
              crv: {type: string, example: Ed25519}
              x: {type: string}
              kid: {type: string, description: The key's RFC 7638 thumbprint}
              use: {type: string, example: sig}
              alg: {type: string, example: EdDSA}

    Match:
      type: object
      required: [match, relay, pipes, members]
      properties:
        match: {$ref: "#/components/schemas/Name"}
        relay:
          type: object
          required: [id, region, answered]
          properties:
            id: {type: string}
            region: {type: string}
            answered: {type: boolean, description: "If false, `pipes` and `members` are empty for want of an answer"}
        pipes: {type: array, items: {$ref: "#/components/schemas/Name"}}
        members: {type: array, items: {$ref: "#/components/schemas/MatchMember"}}
    MatchMember:
      type: object
      required: [player, pipe, send, receive, direct, joinedAt, link]
      properties:
        player: {$ref: "#/components/schemas/Name"}
        pipe: {$ref: "#/components/schemas/Name"}
        send: {type: boolean}
        receive: {type: boolean}
        direct: {type: boolean}
        hearing: {$ref: "#/components/schemas/Hearing"}
        hidden: {type: boolean}
        metadata: {type: string, description: Left out once a match's members have shown 1 MB of it}
        loudest: {type: integer}
        director: {type: boolean}
        joinedAt: {type: string, format: date-time}
        away: {type: boolean, description: "The member has lost its connection, and keeps its place for the relay's hold"}
        link:
          type: object
          description: The player's connection, as the relay sees it
          required: [transport, rttMs, loss, drops, reconnects]
          properties:
            transport: {type: string}
            sealed: {type: boolean, description: Small unreliable messages travel as sealed datagrams}
            rttMs: {type: number}
            loss:
              type: number
              minimum: 0
              maximum: 1
              description: >-
                On the way from the relay, over the connection's whole life. Over WebSocket it is TCP's share of retransmissions,
                which only a relay on Linux can read, and behind a proxy it describes the hop to the proxy.
            drops: {type: object, description: Discarded messages by reason, additionalProperties: {type: integer}}
            reconnects: {type: integer}
    PermissionChange:
      type: object
      description: >-
        False covers later tickets too. True only lifts that, unless the query names a pipe: it then also gives the permission
        to the tickets issued so far, and leaves later ones as they say. So does `hearing`, which needs a pipe in the query,
        and is refused in a room. The latest call wins.
      additionalProperties: false
      minProperties: 1
      properties: {send: {type: boolean}, receive: {type: boolean}, hearing: {$ref: "#/components/schemas/Hearing"}}
    HearingChange:
      type: object
      additionalProperties: false
      required: [hears]
      properties:
        hears:
          type: object
          description: Each listener's speakers. Listeners that are not named keep their lists. Players need not have joined.
          minProperties: 1
          additionalProperties: {type: array, maxItems: 200, items: {$ref: "#/components/schemas/NameOrNumber"}}

    RegionList:
      type: object
      required: [regions]
      properties:
        regions:
          type: array
          items:
            type: object
            required: [id, name, load, probe]
            properties:
              id: {type: string}
              name: {type: string}
              load:
                type: number
                minimum: 0
                maximum: 1
                description: Connections over capacity for a sample of 16 relays. Each counts as at least as full as its processor, where 80% is full.
              probe:
                type: object
                properties:
                  udp: {type: string, description: A host and port}
                  http: {type: string, description: A URL}
                  certificateHashes: {$ref: "#/components/schemas/CertificateHashes"}
    Measurements:
      type: object
      description: What one player found. A region with a value out of range counts as not reached.
      required: [regions]
      properties:
        regions:
          type: array
          maxItems: 128
          items:
            type: object
            required: [id, rttMs]
            properties:
              id: {type: string}
              rttMs: {type: number, minimum: 0, maximum: 10000, description: The median round trip}
              loss: {type: number, minimum: 0, maximum: 1, default: 0, description: 1 means that the region was not reached}
    RankRequest:
      type: object
      required: [players]
      properties:
        players: {type: array, minItems: 1, maxItems: 1000, items: {$ref: "#/components/schemas/Measurements"}}
        current: {type: string, description: "The region in use, which is kept unless another is clearly better"}
    Ranking:
      type: object
      required: [best, ranking]
      properties:
        best: {type: string, description: Empty if no player reached any region}
        ranking:
          type: array
          items:
            type: object
            required: [region, score, reason]
            properties:
              region: {type: string}
              score: {type: number, description: Milliseconds. Lower is better.}
              unreached: {type: integer, description: How many players did not reach it}
              reason: {type: string, description: For a person. Its wording may change.}

    RoomLocation:
      type: object
      required: [code, relay]
      properties: {code: {type: string}, relay: {$ref: "#/components/schemas/RoomRelay"}}
    RoomRelay:
      type: object
      required: [id, region, address]
      properties:
        id: {type: string}
        region: {type: string}
        address: {type: string, description: The host and UDP port to join at}
        apiUrl: {type: string, description: "Its room API, unless that is off"}
        webUrl: {type: string, description: "The WebSocket that browsers join at, perhaps a proxy's, unless that is off"}
    RoomList:
      type: object
      required: [rooms]
      properties:
        next: {type: string}
        rooms:
          type: array
          items:
            type: object
            required: [code, relay, displayName, maximumClients, connectedClientCount, metadata]
            properties:
              code: {type: string}
              relay: {$ref: "#/components/schemas/RoomRelay"}
              displayName: {type: string}
              maximumClients: {type: integer}
              connectedClientCount: {type: integer}
              metadata: {type: object, description: Empty if it could take over 512 KiB as JSON, additionalProperties: {type: string}}
    RelayList:
      type: object
      required: [relays]
      properties:
        incomplete: &incomplete
          type: boolean
          description: The store has just started or come back, and some relays may not have reported to it yet
        next: {type: string}
        relays:
          type: array
          items:
            type: object
            required: [id, run, region, state, connections, capacity, heardAt]
            properties:
              id: {type: string}
              run: {type: string}
              region: {type: string}
              state: {type: string, enum: [starting, ready, draining, drained, stopping, dead]}
              connections: {type: integer}
              capacity: {type: integer}
              heardAt: {type: string, format: date-time}
              regionName: {type: string}
              usage:
                type: object
                description: What the relay holds, and has carried in this run. Two readings of one run give rates.
                required: [at, matches, rooms, bytesIn, bytesOut]
                properties:
                  at: {type: string, format: date-time, description: By the relay's clock}
                  processor: {type: number, minimum: 0, maximum: 1, default: 0, description: The share of its cores in use lately}
                  matches: {type: integer}
                  rooms: {type: integer}
                  bytesIn: {type: integer}
                  bytesOut: {type: integer}
                  drops: {type: object, description: Discards by reason, additionalProperties: {type: integer}}

    RelayReference:
      type: object
      required: [id, region]
      properties: {id: {type: string}, region: {type: string}}
    AdminMatch:
      type: object
      required: [app, match, members, relay]
      properties:
        app: {type: string}
        match: {$ref: "#/components/schemas/Name"}
        members: {type: integer, description: Each player counts once for each pipe}
        relay: {$ref: "#/components/schemas/RelayReference"}
    AdminMatchList:
      type: object
      required: [matches]
      properties:
        incomplete: *incomplete
        next: {type: string}
        matches: {type: array, items: {$ref: "#/components/schemas/AdminMatch"}}
    PlayerMatches:
      type: object
      required: [matches, unanswered, truncated]
      properties:
        incomplete: *incomplete
        matches: {type: array, items: {$ref: "#/components/schemas/AdminMatch"}}
        unanswered: {type: integer, description: Live relays that did not answer in time}
        truncated: {type: boolean, description: "The limit of 20 from one relay, or 100 in all, was reached"}
    AdminRoomList:
      type: object
      required: [rooms]
      properties:
        incomplete: *incomplete
        next: {type: string}
        rooms:
          type: array
          items:
            type: object
            required: [code, relay]
            properties:
              code: {type: string}
              relay: {$ref: "#/components/schemas/RelayReference"}
              listing:
                type: object
                description: Only for a listed room
                required: [displayName, maximumClients, connectedClientCount, metadata]
                properties: &roomDetails
                  displayName: {type: string}
                  maximumClients: {type: integer}
                  connectedClientCount: {type: integer}
                  metadata: {type: object, additionalProperties: {type: string}}
    AdminRoom:
      type: object
      required: [code, relay, listed, persistent, hasHost, clients, displayName, maximumClients, connectedClientCount, metadata]
      properties:
        code: {type: string}
        relay: {$ref: "#/components/schemas/RelayReference"}
        listed: {type: boolean}
        persistent: {type: boolean}
        hasHost: {type: boolean}
        clients: {type: array, description: Virtual client ids, items: {type: integer}}
        <<: *roomDetails
