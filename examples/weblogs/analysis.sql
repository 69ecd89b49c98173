-- Three live views of the access logs at every point of presence.
-- The rate replays ten minutes of logs in about ten seconds. On real nodes, leave it out: they follow their files.
CREATE SOURCE access (
  WATERMARK FOR time AS time - INTERVAL '5 seconds'
) WITH (connector = 'file', path = 'logs/{node}.log.gz', format = 'combined', nodes = 'role=pop', rate = 500);

-- Sites at which over 5% of a minute's requests fail. Each site works this out alone, and waits for no other.
CREATE QUERY failing WITH (weight = 10) AS
SELECT window_start AS minute, _node AS site, round(100 * count_if(status >= 500) / count(*), 1) AS error_percent
FROM TUMBLE(access, time, INTERVAL '1 minute')
GROUP BY window_start, _node
HAVING error_percent > 5;

-- The three products that are viewed most, over all sites.
CREATE QUERY top_paths AS
SELECT window_start AS since, path, count(*) AS views
FROM TUMBLE(access, time, INTERVAL '5 minutes')
WHERE path LIKE '/products/%'
GROUP BY window_start, path
QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY views DESC, path) <= 3;

-- Clients over all sites, each counted once.
CREATE QUERY audience AS
SELECT window_start AS minute, count(DISTINCT remote_addr) AS clients
FROM TUMBLE(access, time, INTERVAL '1 minute')
GROUP BY window_start;
