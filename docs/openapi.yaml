openapi: 3.1.0
info:
  title: Procura
  version: "1"
  description: >-
    The routes of `procura serve`. A JSON body may take up to 256 KiB, and a member that is not listed is refused.
    The gate's own refusals and failures are problems, and only they carry the header Procura-Problem.
servers:
  - url: http://127.0.0.1:7417
paths:
  /api/{service}/{path}:
    parameters:
      - {name: service, in: path, required: true, schema: {type: string}}
      - {name: path, in: path, required: true, schema: {type: string}, description: The rest of the path with its slashes.}
    get:
      operationId: callService
      summary: Call a service. Every other method and any query work alike, if the policy lists them.
      security: [{token: []}]
      responses:
        "200": {$ref: "#/components/responses/Reply"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/calls:
    post:
      operationId: callTool
      summary: Call a tool by its name. The body is its arguments, up to 8 MiB.
      security: [{token: []}]
      parameters:
        - {name: service, in: query, required: true, schema: {type: string}}
        - {name: tool, in: query, required: true, schema: {type: string}}
      requestBody: {required: true, content: {application/json: {schema: {type: object}}}}
      responses:
        "200": {$ref: "#/components/responses/Reply"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/instructions:
    get:
      operationId: instructions
      summary: The block for the agent's prompt, with the tools that its grant can use.
      security: [{token: []}]
      parameters: [{name: service, in: query, schema: {type: string}}]
      responses:
        "200":
          description: The text.
          content:
            application/json:
              schema: {type: object, required: [text], additionalProperties: false, properties: {text: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/approvals/{id}:
    get:
      operationId: awaitApproval
      summary: Wait up to 5 seconds for the answer to one of the caller's own approvals.
      security: [{token: []}]
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200":
          description: Ask again while it is pending; then repeat the call.
          content:
            application/json:
              schema: {type: object, required: [status], additionalProperties: false, properties: {status: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/grants:
    post:
      operationId: delegate
      summary: Make a grant for a sub-agent. What is left out is inherited; anything wider is refused.
      security: [{token: []}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/GrantSpec"}}}}
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/revocations:
    post:
      operationId: revokeOwn
      summary: End the caller's grant or one delegated from it, with its descendants.
      security: [{token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [credential_id], additionalProperties: false, properties: {credential_id: {type: string}}}
      responses:
        "200":
          description: The grants that were in force.
          content:
            application/json:
              schema: {type: object, required: [revoked], additionalProperties: false, properties: {revoked: {$ref: "#/components/schemas/Strings"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/requests:
    post:
      operationId: request
      summary: Ask the user for more authority. Until they answer, the problem is approval_required.
      security: [{token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [why]
              additionalProperties: false
              properties:
                scopes: {$ref: "#/components/schemas/Strings"}
                services: {$ref: "#/components/schemas/Strings"}
                why: {type: string}
      responses:
        "204": {description: The grant holds them.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/notes:
    post:
      operationId: agentNote
      summary: Add the agent's own words to the log, up to 32 KiB.
      security: [{token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                type: {$ref: "#/components/schemas/NoteType"}
                text: {type: string}
                data: {description: Any JSON.}
      responses:
        "204": {description: It is in the log.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/surroundings:
    get:
      operationId: surroundings
      summary: For `run` and `exec`. The proxy's CA, the grant's services, the agent's `hosts`, `write` and `ports`, and what is `waiting` for a person.
      security: [{token: []}]
      responses:
        "200":
          description: What it takes to build a sandbox whose network is this gate.
          content: {application/json: {schema: {type: object, required: [services, hosts, write, ports, approval]}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/summary:
    get:
      operationId: summary
      summary: Count the actions of the caller's grant and its descendants, even once it has ended.
      security: [{token: []}]
      responses:
        "200":
          description: The counts, and the first few things that were refused.
          content: {application/json: {schema: {type: object, required: [allowed, asked, refused, refusals]}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/shell:
    get:
      operationId: shellSettings
      summary: What `hook` and `exec` classify commands by. An unknown caller gets the defaults.
      security: []
      responses:
        "200":
          description: The policy's `shell`.
          content: {application/json: {schema: {type: object, required: [approval]}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/shell/proposals:
    post:
      operationId: advise
      summary: For `hook` and `exec`. Decide about a classified command or use of files, which the caller then executes.
      security: [{token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [door, tool, args]
              properties:
                door: {enum: [hook, exec]}
                tool: {type: string}
                args: {type: object, required: [cwd, class, reason]}
      responses:
        "200":
          description: It may run, or the client is to ask.
          content: {application/json: {schema: {type: object, required: [decision, reason], properties: {decision: {enum: [allow, ask]}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agent/shell/results:
    post:
      operationId: report
      summary: For `hook` and `exec`. Tell an action's outcome or, with none, ask whether it may keep running.
      security: [{token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [action_id, seq]
              properties:
                action_id: {type: string}
                seq: {type: integer}
                outcome: {enum: [done, not_run]}
                status: {type: integer}
                error: {type: string}
      responses:
        "204": {description: "It is noted, or may go on."}
        default: {$ref: "#/components/responses/Problem"}
  /v1/grants:
    post:
      operationId: mint
      summary: Mint a grant for a signed-in user. Services and scopes that are left out are all that the user and the agent may hold.
      security: [{hostKey: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/GrantSpec", required: [user, agent]}
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/grants/{id}:
    delete:
      operationId: revoke
      summary: End one grant, with its descendants.
      security: [{hostKey: []}]
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "204": {description: It has ended.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/approvals/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getApproval
      summary: A confirmation as data. Show it to its approver and to nobody else.
      security: [{hostKey: []}]
      responses:
        "200": {$ref: "#/components/responses/Approval"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: answer
      summary: Answer it. Another user than the approver gets 403; another digest, or an approval that takes no answer, 409.
      security: [{hostKey: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [user, digest, decision]
              additionalProperties: false
              properties:
                user: {type: string, description: The user who is signed in.}
                digest: {type: string, description: That of the confirmation which they saw.}
                decision: {enum: [approve, reject]}
      responses:
        "200": {$ref: "#/components/responses/Approval"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/approvals:
    get:
      operationId: pendingApprovals
      summary: The approvals that wait in a session, oldest first.
      security: [{hostKey: []}]
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200":
          description: The list.
          content:
            application/json:
              schema:
                type: object
                required: [approvals]
                additionalProperties: false
                properties: {approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}:
    delete:
      operationId: endSession
      summary: End a session's grants. It takes no new ones.
      security: [{hostKey: []}]
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "204": {description: It has ended.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/notes:
    post:
      operationId: hostNote
      summary: Add the host's words to a session's log, up to 32 KiB. The session may have ended.
      security: [{hostKey: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [session]
              additionalProperties: false
              properties:
                session: {type: string}
                user: {type: string, description: Needed only if the session has several.}
                type: {$ref: "#/components/schemas/NoteType"}
                text: {type: string}
                data: {description: Any JSON.}
      responses:
        "204": {description: It is in the log.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/token:
    post:
      operationId: exchangeToken
      tags: [sign-in]
      summary: Trade a user's token from the identity provider for a grant (RFC 8693).
      description: The host's key is the bearer, the password of Basic authentication, or client_secret.
      security: [{hostKey: []}]
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [grant_type, subject_token, subject_token_type]
              properties:
                grant_type: {const: "urn:ietf:params:oauth:grant-type:token-exchange"}
                subject_token: {type: string, description: "A JWT of up to 64 KiB, for the host's audience in sign_in.exchange, or else for the gate's url."}
                subject_token_type:
                  enum: ["urn:ietf:params:oauth:token-type:id_token", "urn:ietf:params:oauth:token-type:access_token", "urn:ietf:params:oauth:token-type:jwt"]
                scope: {type: string, description: Scopes with spaces between them. By default all that the user and the agent may hold.}
                audience: {$ref: "#/components/schemas/Strings", description: The services.}
                agent: {type: string, description: Needed only if the host has several.}
                session: {type: string}
                purpose: {type: string}
      responses:
        "200":
          description: The grant.
          content: {application/json: {schema: {$ref: "#/components/schemas/Exchanged"}}}
        default:
          description: An error as in RFC 6749, with the status 400, 401 or 503.
          content: {application/json: {schema: {$ref: "#/components/schemas/OAuthError"}}}
  /v1/sign-in:
    get:
      operationId: whoIsSignedIn
      tags: [sign-in]
      summary: Whose a machine's sign-in is. It is 401 until the person has signed in.
      security: [{signIn: []}]
      responses:
        "200":
          description: The person.
          content:
            application/json:
              schema:
                type: object
                required: [user_id, name, expires_at]
                additionalProperties: false
                properties: {user_id: {type: string}, name: {type: string}, expires_at: {type: string, format: date-time}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: signOut
      tags: [sign-in]
      summary: End the sign-in, and the grants that it started.
      security: [{signIn: []}]
      responses:
        "204": {description: It has ended.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sign-in/grants:
    post:
      operationId: signInGrant
      tags: [sign-in]
      summary: Make a grant of up to 15 minutes for the person, in a new session. The agent is local unless it is given.
      security: [{signIn: []}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/GrantSpec"}}}}
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sign-in/renewals:
    post:
      operationId: signInRenew
      tags: [sign-in]
      summary: Let a grant that this sign-in started last 15 minutes from now, unless it was revoked.
      security: [{signIn: []}]
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [token], additionalProperties: false, properties: {token: {type: string}}}}}
      responses:
        "204": {description: It is renewed.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sign-in/revocations:
    post:
      operationId: signInRevoke
      tags: [sign-in]
      summary: End a grant that this sign-in started, with its descendants.
      security: [{signIn: []}]
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [credential_id], additionalProperties: false, properties: {credential_id: {type: string}}}}}
      responses:
        "204": {description: It has ended.}
        default: {$ref: "#/components/responses/Problem"}
  /.well-known/oauth-protected-resource/mcp:
    get:
      operationId: protectedResource
      tags: [sign-in]
      summary: What /mcp is, and with sign_in.mcp in the policy, where its clients sign in (RFC 9728).
      security: []
      responses:
        "200":
          description: The metadata.
          content:
            application/json:
              schema: {type: object, required: [resource], properties: {resource: {type: string}, authorization_servers: {$ref: "#/components/schemas/Strings"}}}
        default: {$ref: "#/components/responses/Problem"}
  /.well-known/jwks.json:
    get:
      operationId: jwks
      summary: The public keys of delegated tokens.
      security: []
      responses:
        "200":
          description: A JWK Set (RFC 7517).
          content:
            application/json:
              schema: {type: object, required: [keys], properties: {keys: {type: array, items: {type: object, required: [kid, kty, alg]}}}}
        default: {$ref: "#/components/responses/Problem"}
  /healthz:
    get:
      operationId: health
      summary: Whether the store can be read.
      security: []
      responses:
        "200":
          description: It can.
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {const: ok}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /readyz:
    get:
      operationId: ready
      summary: Whether the log can be written. For a load balancer.
      security: []
      responses:
        "200":
          description: It can.
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {const: ready}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      operationId: metrics
      summary: The node's metrics, in Prometheus's text format. They name no user, agent or service.
      security: []
      responses:
        "200": {description: The metrics., content: {text/plain: {}}}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "A grant's token. It is also taken from x-api-key, x-goog-api-key or api-key."}
    signIn: {type: http, scheme: bearer, description: "The token that `procura signin` keeps."}
    hostKey: {type: http, scheme: bearer, description: "The key from `procura host add`."}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
  responses:
    Reply:
      description: The service's own status, headers and body, without secrets and masked fields.
      headers:
        Procura-Action-Id: {required: true, schema: {type: string}}
        Procura-Service-Url: {required: true, schema: {type: string}}
        Procura-Stream: {schema: {const: "true"}, description: "The tool has `response: stream`."}
      content: {"*/*": {}}
    Grant:
      description: The new grant. Its token is not shown again.
      content:
        application/json:
          schema:
            type: object
            required: [token, credential_id, session_id, expires_at]
            additionalProperties: false
            properties:
              token: {type: string}
              credential_id: {type: string}
              session_id: {type: string}
              expires_at: {type: string, format: date-time}
    Approval:
      description: The approval as it stands.
      content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}
    Problem:
      description: >-
        400 malformed; 401 a bad token or key; 403 refused, or waiting for approval; 404 unknown, or another's;
        409 the approval takes no such answer; 429 too fast, with Retry-After; 502 the service failed; 503 the gate cannot work.
      headers:
        Procura-Problem: {required: true, schema: {type: string}, description: The problem's code.}
      content:
        application/problem+json:
          schema:
            type: object
            required: [type, status, code, detail, next]
            additionalProperties: false
            properties:
              type: {type: string}
              status: {type: integer}
              code: {type: string}
              detail: {type: string}
              next: {type: string, description: What to do now.}
              action_id: {type: string}
              approval_id: {type: string}
  schemas:
    Exchanged:
      type: object
      required: [access_token, issued_token_type, token_type, expires_in, scope, credential_id, session_id, user_id]
      additionalProperties: false
      properties:
        access_token: {type: string, description: The grant's token.}
        issued_token_type: {const: "urn:ietf:params:oauth:token-type:access_token"}
        token_type: {const: Bearer}
        expires_in: {type: integer}
        scope: {type: string}
        credential_id: {type: string}
        session_id: {type: string}
        user_id: {type: string, description: The user to name when answering an approval.}
    OAuthError:
      type: object
      required: [error, error_description]
      additionalProperties: false
      properties:
        error: {enum: [invalid_request, invalid_client, invalid_scope, invalid_target, unsupported_grant_type, temporarily_unavailable]}
        error_description: {type: string, pattern: '^[ !#-\[\]-~]*$'}
    Strings: {type: array, items: {type: string}}
    Patterns: {type: array, minItems: 1, maxItems: 1000, items: {type: string}, description: "Each is exact, or ends in *."}
    Status: {enum: [pending, approved, rejected, spent, expired, void]}
    NoteType: {type: string, maxLength: 64, description: "One word, such as user_request, proposal, versions or task_end."}
    GrantSpec:
      type: object
      additionalProperties: false
      properties:
        user: {type: string}
        attributes: {type: object, description: "What rules read as `user`. Only a host can give them."}
        agent: {type: string}
        instance: {type: string, description: A name for this running copy of the agent.}
        session: {type: string, description: "Default: a new one, or the parent's."}
        purpose: {type: string}
        services: {$ref: "#/components/schemas/Patterns"}
        scopes: {$ref: "#/components/schemas/Patterns"}
        resources: {$ref: "#/components/schemas/Patterns"}
        ttl_seconds: {type: number, exclusiveMinimum: 0, description: "Default: 900, or what the parent has left. From a host, at most 86400."}
        uses: {type: integer, minimum: 1, description: "The most actions, descendants' included."}
    Approval:
      type: object
      required: [approval_id, status, digest, expires_at, user_id, approver, agents, session_id, kind, service, tool, resource, facts, agent_words]
      additionalProperties: false
      properties:
        approval_id: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        digest: {type: string, description: Binds an answer to all that is shown here.}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}
        user_id: {type: string}
        user_issuer: {type: string}
        approver: {type: string, description: The one user who may answer.}
        agents: {$ref: "#/components/schemas/Strings", description: The acting agent first.}
        host: {type: string}
        session_id: {type: string}
        credential_id: {type: string}
        purpose: {type: string}
        policy_version: {type: string}
        kind: {type: string, description: "The kind of action, or `grant` for a request for more authority."}
        service: {type: string}
        tool: {type: string}
        scope: {type: string}
        resource: {type: string}
        reason: {type: string}
        facts: {type: object, description: "From the checked action and the service's records, in the policy's order."}
        agent_words: {type: object, description: "What only the agent vouches for. Show it escaped, quoted and marked as the agent's."}
        warnings: {$ref: "#/components/schemas/Strings", description: Earlier runs and refusals of the same action.}
        shape: {type: string, description: Equal for the same action under any grant.}
        answered_by: {type: string}
        action_id: {type: string}
        outcome: {enum: [not_run, done, unknown, handed_off]}
