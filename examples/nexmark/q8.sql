-- New sellers: people who opened an auction in the same 10 seconds in which they joined.
CREATE SOURCE person (
  id BIGINT, name TEXT, ts TIMESTAMP,
  WATERMARK FOR ts AS ts - INTERVAL '4 seconds'
) WITH (connector = 'file', path = 'data/person.jsonl', format = 'json');

CREATE SOURCE auction (
  seller BIGINT, ts TIMESTAMP,
  WATERMARK FOR ts AS ts - INTERVAL '4 seconds'
) WITH (connector = 'file', path = 'data/auction.jsonl', format = 'json');

WITH joined AS (
  SELECT DISTINCT window_start, id, name FROM TUMBLE(person, ts, INTERVAL '10 seconds')
), selling AS (
  SELECT DISTINCT window_start, seller AS id FROM TUMBLE(auction, ts, INTERVAL '10 seconds')
)
SELECT id, name, window_start FROM joined JOIN selling USING (window_start, id);
