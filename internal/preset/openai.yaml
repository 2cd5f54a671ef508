about: OpenAI's models
services:
  openai:
    url: <<trimSuffix (or .URL "https://api.openai.com") "/v1">>
    auth: bearer
    headers: [User-Agent, OpenAI-Beta, Originator, Session-Id, Thread-Id, X-Client-Request-Id, X-Codex-Beta-Features]
    tools:
      responses: {request: POST /v1/responses, body: stream, response: stream, ask: false}
      responses_socket: {request: GET /v1/responses, response: stream}
      compact: {request: POST /v1/responses/compact, body: stream, response: stream, ask: false}
      chat: {request: POST /v1/chat/completions, body: stream, response: stream, ask: false}
      embeddings: {request: POST /v1/embeddings, body: stream, response: stream, ask: false}
      models: {request: GET /v1/models, query: [client_version]}
      model: {request: "GET /v1/models/{model}"}
