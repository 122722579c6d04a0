CREATE TABLE orders (
  shop INT,
  amount DECIMAL(6, 2),
  placed_at AS CURRENT_TIMESTAMP,
  WATERMARK FOR placed_at AS placed_at
) WITH (
  'connector' = 'datagen', 'rows-per-second' = '50000',
  'fields.shop.min' = '1', 'fields.shop.max' = '500'
);

CREATE TABLE revenue (shop INT, orders BIGINT, total DECIMAL(38, 2))
WITH ('connector' = 'blackhole');

INSERT INTO revenue
SELECT shop, COUNT(*) AS orders, SUM(amount) AS total
FROM orders
GROUP BY shop;
