import { get, redeemLink } from "./api.js";

await redeemLink();
/** @type {{user: string, role: string}} */
const pulse = await get("pulse");
document.body.append(`Signed in as ${pulse.user} (${pulse.role})`);
