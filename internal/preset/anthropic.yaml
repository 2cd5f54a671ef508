about: Anthropic's models
services:
  anthropic:
    url: <<trimSuffix (or .URL "https://api.anthropic.com") "/v1">>
    auth: header:X-Api-Key
    headers: [User-Agent, Anthropic-Version, Anthropic-Beta, Anthropic-Dangerous-Direct-Browser-Access, X-App]
    tools:
      messages: {request: POST /v1/messages, query: [beta], body: stream, response: stream, ask: false}
      count_tokens: {request: POST /v1/messages/count_tokens, query: [beta], body: stream, response: stream, ask: false}
      models: {request: GET /v1/models, query: [beta, limit, before_id, after_id]}
      model: {request: "GET /v1/models/{model}", query: [beta]}
      # What an organisation has laid down for Claude Code, which reads it at each start.
      policy_limits: {request: GET /api/claude_code/policy_limits}
      settings: {request: GET /api/claude_code/settings}
