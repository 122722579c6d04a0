-- Orders and revenue per shop, every two seconds, from a generated stream of 100,000 orders a second.
CREATE TABLE orders (
  order_id BIGINT,
  shop INT,
  amount DECIMAL(6, 2),
  order_time AS TO_TIMESTAMP_LTZ(1767225600000 + order_id / 100, 3),
  WATERMARK FOR order_time AS order_time - INTERVAL '0.001' SECOND
) WITH (
  'connector' = 'datagen',
  'rows-per-second' = '100000',
  'fields.order_id.kind' = 'sequence',
  'fields.order_id.start' = '0',
  'fields.order_id.end' = '1199999',
  'fields.shop.min' = '1',
  'fields.shop.max' = '3',
  'fields.amount.min' = '1',
  'fields.amount.max' = '200'
);

SELECT window_end, shop, COUNT(*) AS orders, SUM(amount) AS revenue
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(order_time), INTERVAL '2' SECOND))
GROUP BY window_start, window_end, shop;
