-- User sessions: how many bids each bidder made with no pause of over 10 seconds.
CREATE SOURCE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP, extra TEXT,
  WATERMARK FOR ts AS ts - INTERVAL '4 seconds'
) WITH (connector = 'file', path = 'data/bid.jsonl', format = 'json');

SELECT bidder, count(*) AS bids, window_start, window_end
FROM SESSION(bid, ts, INTERVAL '10 seconds')
GROUP BY bidder, window_start, window_end;
