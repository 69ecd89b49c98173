CREATE SOURCE fridges (time TIMESTAMP, unit TEXT, celsius DOUBLE, WATERMARK FOR time AS time)
WITH (path = 'sensors/{node}-fridges.csv.gz', nodes = 'role=shop');

CREATE SOURCE freezers (time TIMESTAMP, frame TEXT, WATERMARK FOR time AS time)
WITH (path = 'sensors/{node}-freezers.csv.gz', nodes = 'role=shop');

CREATE SOURCE doors (time TIMESTAMP, unit TEXT, open BOOLEAN, WATERMARK FOR time AS time)
WITH (path = 'sensors/{node}-doors.csv.gz', nodes = 'role=shop');

-- A unit that is warm for a minute with its door shut has broken down. One with its door open is only being stocked.
CREATE QUERY alarm WITH (weight = 100) AS
WITH readings AS (
  SELECT _node AS shop, time, unit, celsius - 5 AS excess    -- map
  FROM fridges
  WHERE celsius BETWEEN -40 AND 60                           -- filter: a loose probe reads 85
  UNION ALL                                                  -- union
  SELECT _node, time, unit, celsius + 18
  FROM PROGRAM(freezers, 'decode') (time TIMESTAMP, unit TEXT, celsius DOUBLE)  -- an outside operator
), warm AS (
  SELECT window_start, shop, unit, avg(excess) AS excess     -- aggregate
  FROM TUMBLE(readings, time, INTERVAL '1 minute')
  GROUP BY window_start, shop, unit
  HAVING avg(excess) > 2
), shut AS (
  SELECT window_start, _node AS shop, unit
  FROM TUMBLE(doors, time, INTERVAL '1 minute')
  GROUP BY window_start, _node, unit
  HAVING NOT bool_or(open)
)
SELECT window_start AS minute, shop, unit, round(excess, 1) AS degrees_over
FROM warm JOIN shut USING (window_start, shop, unit);        -- join

-- The audit trail wants every fridge reading at head office. It fills the links, and waits its turn.
CREATE SINK trail WITH (connector = 'file', path = 'audit.jsonl', node = 'hq');

CREATE QUERY audit INTO trail WITH (weight = 1) AS
SELECT _node AS shop, time, unit, celsius FROM fridges;
