-- The overlay watches itself. Each node reports its own measurements, and sums them up before anything is sent.

-- Paths that are slow, or do not answer. A ping with no answer has a NULL round trip.
CREATE QUERY bad_paths WITH (weight = 10) AS
SELECT window_end AS time, least(node, peer) AS one_end, greatest(node, peer) AS other_end,
       min(rtt_ms) AS best_ms, count(*) - count(rtt_ms) AS unanswered
FROM TUMBLE(overlay_round_trips, time, INTERVAL '4 seconds')
GROUP BY ALL
HAVING best_ms > 200 OR best_ms IS NULL;

-- The node that sends most, with its load.
CREATE QUERY busiest_node AS
SELECT window_end AS time, node, round(avg(sent_bytes_per_s)) AS sent_per_s, round(100 * max(cpu), 1) AS cpu_percent, max(tasks) AS tasks
FROM TUMBLE(overlay_load, time, INTERVAL '4 seconds')
GROUP BY window_end, node
QUALIFY row_number() OVER (PARTITION BY window_end ORDER BY sent_per_s DESC) = 1;

-- The link that carries most, and for which query.
CREATE QUERY busiest_link AS
SELECT window_end AS time, node AS sender, peer AS receiver, query, round(avg(bytes_per_s)) AS data_per_s
FROM TUMBLE(overlay_links, time, INTERVAL '4 seconds')
GROUP BY window_end, node, peer, query
QUALIFY row_number() OVER (PARTITION BY window_end ORDER BY data_per_s DESC) = 1;

-- Something to measure: Paris uploads made-up readings.
CREATE SOURCE readings (time TIMESTAMP, value DOUBLE) WITH (connector = 'generator', rate = 2000, nodes = 'name=paris');
CREATE SINK archive WITH (connector = 'file', path = '/dev/null', node = 'noc');
CREATE QUERY upload INTO archive AS SELECT * FROM readings;
