-- Each operator and each aggregate has open state in these folders. A query's results go to NAME.out.

CREATE SOURCE t (ts TIMESTAMP, id BIGINT, k TEXT, v BIGINT, x DOUBLE, tags JSON, WATERMARK FOR ts AS ts - INTERVAL '5 seconds')
WITH (connector = 'file', path = '{node}.jsonl', format = 'json', nodes = 'role=pop', idle_timeout = '1h');

CREATE SOURCE meter (ts TIMESTAMP, unit_price DOUBLE) WITH (connector = 'file', path = 'meter.csv', nodes = 'name=a');

CREATE SINK copied_out WITH (path = 'copied.out', node = 'hq');
CREATE QUERY copied INTO copied_out AS SELECT id FROM t WHERE id % 10 = 0;

CREATE SINK prices_out WITH (path = 'prices.out', node = 'hq');
CREATE QUERY prices INTO prices_out AS SELECT * FROM meter;

CREATE SINK aggregates_out WITH (path = 'aggregates.out', node = 'hq');
CREATE QUERY aggregates INTO aggregates_out AS
SELECT window_start, k, count(*) AS n, count(x) AS xs, count_if(v > 50) AS high, count(*) FILTER (WHERE v < 10) AS low,
  sum(v) AS total, sum(x) AS x_total, round(avg(v), 6) AS mean, round(avg(x), 6) AS x_mean, min(ts) AS first, max(x) AS most,
  min(tags ->> 0) AS least_tag, any_value(v) AS any_v, arg_min(id, x) AS lowest, arg_max(id, ts) AS latest,
  bool_and(v > 0) AS all_set, bool_or(v = 7) AS has_seven, round(var_samp(x), 6) AS var_s, round(var_pop(x), 6) AS var_p,
  round(stddev_samp(v), 6) AS dev_s, round(stddev_pop(v), 6) AS dev_p, count(DISTINCT v) AS vs, sum(DISTINCT v) AS distinct_total,
  approx_count_distinct(id) AS about, approx_quantile(id // 300, 0.5) AS median, approx_top_k(v // 30, 2) AS commonest
FROM TUMBLE(t, ts, INTERVAL '10 minutes') GROUP BY window_start, k;

CREATE SINK hopping_out WITH (path = 'hopping.out', node = 'hq');
CREATE QUERY hopping INTO hopping_out WITH (recovery = 'standby') AS
SELECT window_start, tag, count(DISTINCT id) AS n
FROM HOP((SELECT ts, id, unnest(tags)::TEXT AS tag FROM t), ts, INTERVAL '5 minutes', INTERVAL '15 minutes') GROUP BY window_start, tag;

CREATE SINK sessions_out WITH (path = 'sessions.out', node = 'hq');
CREATE QUERY sessions INTO sessions_out AS
SELECT window_start, window_end, k, count(DISTINCT id) AS n FROM SESSION(t, ts, INTERVAL '1 minute') GROUP BY window_start, k;

CREATE SINK by_node_out WITH (path = 'by_node.out', node = 'hq');
CREATE QUERY by_node INTO by_node_out AS
SELECT window_start, _node, count(DISTINCT id) AS n FROM TUMBLE(t, ts, INTERVAL '10 minutes') GROUP BY window_start, _node;

CREATE SINK pairs_out WITH (path = 'pairs.out', node = 'hq');
CREATE QUERY pairs INTO pairs_out AS
SELECT l.id AS l, r.id AS r FROM (SELECT * FROM t WHERE v < 4) l
LEFT JOIN t r ON l.v = r.v AND r.ts BETWEEN l.ts + INTERVAL '1 second' AND l.ts + INTERVAL '3 minutes';

CREATE SINK shares_out WITH (path = 'shares.out', node = 'hq');
CREATE QUERY shares INTO shares_out AS
SELECT l.window_start, l.id, r.n FROM TUMBLE(t, ts, INTERVAL '10 minutes') l
JOIN (SELECT window_start, v, count(*) AS n FROM TUMBLE(t, ts, INTERVAL '10 minutes') GROUP BY ALL) r
ON l.window_start = r.window_start AND l.id % 1200 = r.v * 10;

CREATE SINK top_out WITH (path = 'top.out', node = 'hq');
CREATE QUERY top INTO top_out AS
SELECT window_start, v, id FROM TUMBLE(t, ts, INTERVAL '10 minutes')
QUALIFY row_number() OVER (PARTITION BY window_start, v ORDER BY x DESC, id) = 1 AND v < 20;

CREATE SINK teams_out WITH (path = 'teams.out', node = 'hq');
CREATE QUERY teams INTO teams_out AS
SELECT DISTINCT window_start, team, v // 10 AS band FROM TUMBLE(t, ts, INTERVAL '10 minutes') JOIN 'teams.csv' USING (k) ORDER BY window_start;

-- These two share their aggregate.
CREATE SINK busy_out WITH (path = 'busy.out', node = 'hq');
CREATE QUERY busy INTO busy_out AS
SELECT window_start, v, count(*) AS n FROM TUMBLE(t, ts, INTERVAL '10 minutes') GROUP BY window_start, v HAVING n > 8;

CREATE SINK rare_out WITH (path = 'rare.out', node = 'hq');
CREATE QUERY rare INTO rare_out AS
SELECT window_start, v, count(*) AS n FROM TUMBLE(t, ts, INTERVAL '10 minutes') GROUP BY window_start, v HAVING n <= 8;
