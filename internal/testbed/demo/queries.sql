CREATE SOURCE access (
  WATERMARK FOR time AS time - INTERVAL '1 second'
) WITH (connector = 'file', path = '{node}.log', format = 'combined', nodes = 'role=pop');

CREATE SOURCE shop WITH (connector = 'file', path = '{node}.log', format = 'combined', nodes = 'shop=open');

-- Each site sends partial counts, and they are merged wherever that costs least.
CREATE QUERY traffic WITH (weight = 10) AS
SELECT window_start, status,
       count(*) AS requests,
       sum(bytes) AS bytes
FROM TUMBLE(access, time, INTERVAL '2 seconds')
GROUP BY window_start, status;

-- These two share the shop's thin uplink. In the flood the first needs well over half of it: it must be exact, and its
-- weight keeps it fresh. The second gets what is left, and is sampled to fit.
CREATE QUERY products WITH (weight = 100) AS
SELECT *
FROM shop
WHERE path LIKE '/products/%';

CREATE QUERY clicks WITH (weight = 1, overload = 'sample') AS
SELECT *
FROM shop;
