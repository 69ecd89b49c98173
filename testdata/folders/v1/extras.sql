-- What a single process cannot run: sinks at each site, inboxes, and a delivery that its target has not taken.

CREATE SINK local_out WITH (path = 'local-{node}.out', node = '{node}');
CREATE QUERY local INTO local_out AS
SELECT window_start, count(*) AS n FROM TUMBLE(t, ts, INTERVAL '1 hour') GROUP BY window_start;

CREATE SOURCE posted (id BIGINT) WITH (connector = 'http', address = '127.1.0.2:7481', nodes = 'name=a');
CREATE SINK hook WITH (connector = 'webhook', endpoint_secret = 'HOOK', node = 'hq');
CREATE QUERY hooked INTO hook AS SELECT id FROM posted;

-- No query reads this one, so its messages stay in its inbox.
CREATE SOURCE unread (id BIGINT) WITH (connector = 'http', address = '127.1.0.2:7482', nodes = 'name=a');

-- This one is replaced before it has any rows.
CREATE SINK edited_out WITH (path = 'edited.out', node = 'hq');
CREATE QUERY edited INTO edited_out AS SELECT id AS first_draft FROM posted;
