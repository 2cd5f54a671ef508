// @ts-check
// Written by `procura setup opencode`; `procura setup opencode --remove` deletes it.
import { execFile } from "node:child_process";

const procura = "PROCURA";

/**
 * @typedef {Record<string, unknown>} Args
 * @typedef {{decision?: string, reason?: string, hookSpecificOutput?: {tool_input: Args}}} Answer
 */

/** @type {(request: Args) => Promise<string>} */
const ask = (request) =>
  new Promise((resolve, reject) => {
    const options = { timeout: 30_000, maxBuffer: 8 << 20 };
    const child = execFile(procura, ["hook", "opencode"], options, (error, stdout, stderr) =>
      error ? reject(new Error(`FAILED ${stderr || error.message}`)) : resolve(stdout),
    );
    child.stdin?.on("error", () => {}); // the exit code says what went wrong
    child.stdin?.end(JSON.stringify(request));
  });

/** @param {{directory: string}} project */
export const Procura = async ({ directory }) => ({
  /** @type {(call: {tool: string, sessionID: string}, input: {args: Args}) => Promise<void>} */
  "tool.execute.before": async ({ tool, sessionID }, { args }) => {
    /** @type {Answer} */
    const answer = JSON.parse(await ask({ tool_name: tool, tool_input: args, session_id: sessionID, cwd: directory }));
    if (answer.decision !== "allow") throw new Error(answer.reason);
    Object.assign(args, answer.hookSpecificOutput?.tool_input);
  },
});
