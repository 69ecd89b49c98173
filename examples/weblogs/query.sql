-- Per-minute figures from the access logs at every point of presence.
CREATE SOURCE access (
  WATERMARK FOR time AS time - INTERVAL '60 seconds'
) WITH (connector = 'file', path = 'logs/{node}.log.gz', format = 'combined', nodes = 'role=pop');

SELECT window_start AS minute,
       count(*) AS requests,
       count(*) FILTER (WHERE status >= 500) AS errors,
       count(DISTINCT remote_addr) AS clients,
       sum(bytes) AS bytes
FROM TUMBLE(access, time, INTERVAL '1 minute')
GROUP BY window_start;
