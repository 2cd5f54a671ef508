// These only decide what is offered. The server refuses the rest.

/** @param {Pulse} pulse */
export const manages = (pulse) => pulse.role === "owner" || pulse.role === "admin";

/** @param {Pulse} pulse */
export const readsAll = (pulse) => pulse.role !== "member";

/** @param {Pulse} pulse */
export const acts = (pulse) => pulse.role !== "auditor";
