about: Google's Gemini models
services:
  gemini:
    url: <<trimSuffix (or .URL "https://generativelanguage.googleapis.com") "/v1beta">>
    auth: header:X-Goog-Api-Key
    headers: [User-Agent, X-Goog-Api-Client]
    tools:
      stream: {request: "POST /v1beta/models/{model}:streamGenerateContent", query: [alt], body: stream, response: stream, ask: false}
      generate: {request: "POST /v1beta/models/{model}:generateContent", body: stream, response: stream, ask: false}
      count_tokens: {request: "POST /v1beta/models/{model}:countTokens", body: stream, response: stream, ask: false}
      embed: {request: "POST /v1beta/models/{model}:batchEmbedContents", body: stream, response: stream, ask: false}
      models: {request: GET /v1beta/models, query: [pageSize, pageToken]}
      model: {request: "GET /v1beta/models/{model}"}
