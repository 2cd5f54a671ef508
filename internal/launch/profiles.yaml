# What each coding agent needs inside `procura run`, by the name of its program.
# profile.go explains the keys.

claude:
  models: [anthropic]
  folder: [$CLAUDE_CONFIG_DIR, $HOME/.claude]
  keep: [projects/, todos/, tasks/, plans/, history.jsonl]
  read_only: [settings.json, settings.local.json, hooks]
  hide: [backups]
  keys:
    in: [[$FOLDER/settings.json], [$FOLDER/settings.local.json]]
    without: [headers, ANTHROPIC_CUSTOM_HEADERS, OTEL_EXPORTER_OTLP_HEADERS]
    project: [.claude/settings.json, .claude/settings.local.json, .mcp.json, .cursor/mcp.json, .vscode/mcp.json]
  args: [--settings, '{"sandbox":{"enabled":false}}']
  env:
    - CLAUDE_CONFIG_DIR=$FOLDER
    - DISABLE_AUTOUPDATER=1
    - CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
    - CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1
  copy:
    from: [$CLAUDE_CONFIG_DIR/.claude.json, $HOME/.claude.json]
    to: .claude.json
    without: [primaryApiKey, env, headers]
  settings:
    hasCompletedOnboarding: true
    projects: {$PROJECT: {hasTrustDialogAccepted: true}}
  connected:
    settings: {customApiKeyResponses: {approved: [$PLACEHOLDER]}}
    env: [ANTHROPIC_BASE_URL=$URL]
  login:
    file: .credentials.json
    keep: true
    variable: CLAUDE_CODE_OAUTH_TOKEN
    hosts: ["api.anthropic.com:443", "claude.ai:443", "platform.claude.com:443"]

codex:
  models: [openai]
  folder: [$CODEX_HOME, $HOME/.codex]
  keep: [sessions/, archived_sessions/, history.jsonl, session_index.jsonl]
  read_only: [config.toml, hooks.json]
  hide: [.env, .credentials.json]
  keys:
    in: [[$FOLDER/config.toml]]
    without: [env, headers, http_headers, bearer_token, experimental_bearer_token]
    project: [.codex/config.toml]
  needless: raw.githubusercontent.com:443 # a tip for its first screen
  args:
    - --config=sandbox_mode="danger-full-access"
    - --config=projects={$QUOTED_PROJECT={trust_level="trusted"}}
    - --config=check_for_update_on_startup=false
    - --config=analytics.enabled=false
  connected:
    args:
      - --config=model_provider="procura"
      - --config=model_providers.procura={name="OpenAI",base_url="$URL/v1",env_key="OPENAI_API_KEY",wire_api="responses"}
      - --config=features.plugins=false
  login:
    file: auth.json
    keep: true
    hosts: ["chatgpt.com:443", "auth.openai.com:443", "api.openai.com:443"]

gemini:
  models: [gemini]
  folder: [$GEMINI_CLI_HOME/.gemini, $HOME/.gemini]
  keep: [tmp/]
  read_only: [settings.json, tmp/bin]
  hide: [.env, mcp-oauth-tokens.json]
  keys: {in: [[$FOLDER/settings.json]], without: [env, headers], project: [.gemini/settings.json]}
  env: [GEMINI_SANDBOX=false, GEMINI_CLI_TRUST_WORKSPACE=true]
  copy: {from: [$FOLDER/settings.json], to: settings.json, without: [env, headers]}
  settings:
    privacy: {usageStatisticsEnabled: false}
    general: {enableAutoUpdate: false, enableAutoUpdateNotification: false}
  connected:
    env: [GOOGLE_GEMINI_BASE_URL=$URL]
    settings: {security: {auth: {selectedType: gemini-api-key}}}
  login:
    file: oauth_creds.json
    hosts: ["cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443"]

opencode:
  models: [anthropic, openai, gemini]
  folder: [$XDG_DATA_HOME/opencode, $HOME/.local/share/opencode]
  scratch:
    - [$XDG_CONFIG_HOME/opencode, $HOME/.config/opencode]
    - [$XDG_STATE_HOME/opencode, $HOME/.local/state/opencode]
    - [$XDG_CACHE_HOME/opencode, $HOME/.cache/opencode]
  # Its own database lies among files that it runs, so sandboxes have another.
  keep: [procura/]
  hide: [mcp-auth.json, opencode.db, opencode.db-wal]
  keys:
    in:
      - [$XDG_CONFIG_HOME/opencode/opencode.json, $HOME/.config/opencode/opencode.json]
      - [$XDG_CONFIG_HOME/opencode/opencode.jsonc, $HOME/.config/opencode/opencode.jsonc]
    without: [apiKey, clientSecret, environment, headers]
    project: [opencode.json, opencode.jsonc, .opencode/opencode.json, .opencode/opencode.jsonc]
  env: [OPENCODE_DB=$FOLDER/procura/opencode.db, OPENCODE_DISABLE_AUTOUPDATE=1]
  hosts: ["models.opencode.ai:443"]
  files: # or it would download its library for plugins at each start
    - {at: [$XDG_CONFIG_HOME/opencode/.npmrc, $HOME/.config/opencode/.npmrc], text: offline=true}
  login:
    file: auth.json
    hosts: ["opencode.ai:443"]
