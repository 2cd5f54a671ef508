// What the Go side sends. Each type has the name of its Go counterpart.

type Verdict = "allow" | "ask" | "deny";

interface Row {
  name: string;
  text: string;
}

interface Question {
  approval_id: string;
  status: "pending" | "approved" | "rejected" | "spent" | "expired" | "void";
  digest: string;
  expires_at: string;
  user_id: string;
  user_name?: string;
  approver: string;
  agents: string[];
  host?: string;
  session_id: string;
  purpose?: string;
  kind: string;
  service: string;
  tool: string;
  scope: string;
  resource: string;
  reason: string;
  facts: Row[];
  agent_words: Row[];
  warnings?: string[];
  answered_by?: string;
  outcome?: string;
  may_approve: boolean;
  may_reject: boolean;
}

interface Freeze {
  service?: string;
  tool?: string;
  scope?: string;
  writes?: boolean;
}

interface Pulse {
  user: string;
  role: "owner" | "admin" | "auditor" | "member";
  now: string;
  size: number;
  pending: Question[];
  freezes: { freeze: Freeze; words: string }[];
  version: string;
  updates: { on: boolean; newer: { tag_name: string; html_url: string } | null } | null;
}

interface Tool {
  name: string;
  method: string;
  path: string;
  query: string[];
  asks: boolean;
  rules: number;
}

interface Service {
  name: string;
  url: string;
  auth: string;
  has_ca: boolean;
  mcp: boolean;
  read_only: boolean;
  per_user: boolean;
  login?: { path: string; user_field: string; password_field: string; token_field: string };
  oauth?: { token_url: string; client_id?: string; authorize_url?: string };
  ready: boolean;
  tools: Tool[];
  instructions: string;
}

interface SignIn {
  user_id: string;
  name: string;
  kind: "browser" | "machine";
  machine?: string;
  expires_at: string;
}

interface Preset {
  name: string;
  about: string;
  url: string;
  repos: boolean;
}

interface Grant {
  credential_id: string;
  parent?: string;
  session_id: string;
  user: { id: string };
  agent_id: string;
  purpose?: string;
  services: string[];
  scopes: string[];
  resources: string[];
  created_at: string;
  expires_at: string;
  uses?: number;
  used?: number;
}

interface Line {
  seq: number;
  time: string;
  kind: string;
  event?: string;
  action_id?: string;
  user_id?: string;
  agent_id?: string;
  session_id?: string;
  credential_id?: string;
  door?: string;
  audience?: string;
  scope?: string;
  resource?: string;
  policy_version?: string;
  tool?: string;
  command?: string;
  decision?: Verdict;
  code?: string;
  reason?: string;
  approval_id?: string;
  bypass?: string;
  outcome?: string;
  status?: number | null;
  error?: string;
  erased?: boolean;
}

interface Entry {
  line: Line;
  args: Row[];
  facts: Row[];
  running: boolean;
}

interface Tally {
  steps: Record<string, Partial<Record<Verdict, number>>>;
  reasons: Record<string, number>;
  oldest?: string;
  rest: number;
}

interface Verification {
  since: string;
  done: number;
  whole: boolean;
  damage: string;
  error: string;
}

/** A page's part of the address, and its link to what changes while it is open. */
interface View {
  name: string;
  query: URLSearchParams;
  pulse: Pulse;
  /** Ends when the person leaves the page. */
  signal: AbortSignal;
  /** Calls back on each pulse, about once a second. */
  listen(heard: (pulse: Pulse) => unknown): void;
  reload(): void;
}

type Child = Node | string | false | null | undefined | 0 | Child[];
type Page = (view: View) => Promise<Child>;
