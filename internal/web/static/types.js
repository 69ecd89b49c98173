// @ts-check
// The shapes that the API returns. The status document's are those of the Go package status.

/**
 * @typedef {object} Status
 * @property {{not_heard: ?string[]}} [authority]
 * @property {string} seen_from
 * @property {string} as_of
 * @property {Member[]} nodes
 * @property {Query[]} queries
 * @property {Link[]} links
 *
 * @typedef {object} Member A node. The DOM has taken that name.
 * @property {string} name
 * @property {string} state
 * @property {Record<string, string>} labels
 * @property {string} version
 * @property {string} [upgrade]
 * @property {{refused_at: string, from: string}} [clone]
 * @property {number} control_bytes
 * @property {number} data_bytes
 * @property {number} backlog_bytes
 * @property {string} trust
 * @property {boolean} outbound_only
 * @property {boolean} drained
 * @property {{done: boolean, waiting_for: string[]}} [retirement]
 * @property {number} load
 * @property {string} [last_contact]
 * @property {number} clock_offset_ms
 * @property {{point: number[], height: number, samples: number}} coordinate
 *
 * @typedef {object} Query
 * @property {string} name
 * @property {string} state
 * @property {'ok'|'warning'|'failing'} health
 * @property {string[]} reasons
 * @property {number} lag_ms
 * @property {string[]} waiting_for
 * @property {Counts} rows
 * @property {Task[]} tasks
 * @property {Move[]} moves
 * @property {string} home
 * @property {number} weight
 * @property {number} admitted
 * @property {string} [bottleneck]
 * @property {number} coverage
 * @property {string} [watermark]
 * @property {string} [since]
 * @property {number} network_bytes
 * @property {number} shipped_bytes
 * @property {string} [error]
 * @property {string[]} [problems]
 *
 * @typedef {Record<'read'|'rejected'|'errors'|'late'|'shed'|'queued'|'emitted', number> & Record<'lost'|'repeated', number|null>} Counts
 *
 * @typedef {object} Task
 * @property {string} id
 * @property {string} kind
 * @property {string} node
 * @property {string[]} [inputs]
 * @property {string[]} [steps]
 * @property {string} [reason]
 * @property {boolean} [pinned]
 * @property {string} [standby_of]
 * @property {boolean} [free]
 * @property {number} bytes
 * @property {number} bytes_per_s
 * @property {number} rtt_ms
 * @property {number} [state_bytes]
 * @property {string} [condition]
 * @property {Counts} [rows]
 * @property {string[]} [problems]
 *
 * @typedef {{task: string, from: string, to: string, reason: string, at: string}} Move
 * @typedef {{from: string, to: string, bytes: number, rtt_ms: number, queries?: Record<string, number>}} Link
 * @typedef {{kind: string, name: string, where: string, detail: string, sql?: string}} Definition
 * @typedef {{name: string, type: string}} Column
 *
 * @typedef {object} Result One line of a stream of results.
 * @property {Column[]} [columns]
 * @property {string[][]} [rows] Each value is its JSON text.
 * @property {string} [note]
 * @property {string} [error]
 * @property {boolean} [done]
 * @property {Counts} [counters]
 *
 * @typedef {'good'|'warn'|'bad'|'idle'} Tone
 * @typedef {{x: number, y: number}} Point
 * @typedef {{title: string, draw: (status: Status) => Element, close?: () => void}} Page
 */

export {};
