-- A small shop. `CALL trade()` keeps changing it until it is cancelled.

CREATE TABLE products (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    price numeric(8, 2) NOT NULL,
    stock int NOT NULL
);

CREATE TABLE orders (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    product_id int NOT NULL REFERENCES products,
    quantity int NOT NULL,
    total numeric(10, 2) NOT NULL,
    status text NOT NULL DEFAULT 'new'
);

-- With whole old rows in the log, an update shows what each value was before.
ALTER TABLE products REPLICA IDENTITY FULL;
ALTER TABLE orders REPLICA IDENTITY FULL;

INSERT INTO products (name, price, stock)
VALUES ('Anchor', 89.00, 40), ('Compass', 24.50, 120), ('Lantern', 31.90, 75), ('Rope', 12.25, 300);

CREATE PROCEDURE trade() LANGUAGE plpgsql AS $$
DECLARE
    product int;
    amount int;
    dice float;
BEGIN
    LOOP
        PERFORM pg_sleep(0.7);
        dice := random();
        IF dice < 0.45 THEN
            product := 1 + floor(random() * 4);
            amount := 1 + floor(random() * 3);
            INSERT INTO orders (product_id, quantity, total)
            SELECT id, amount, amount * price FROM products WHERE id = product;
            UPDATE products SET stock = CASE WHEN stock < amount THEN 100 ELSE stock END - amount WHERE id = product;
        ELSIF dice < 0.85 THEN
            UPDATE orders SET status = 'shipped' WHERE id = (SELECT min(id) FROM orders WHERE status = 'new');
        ELSE
            DELETE FROM orders WHERE id = (SELECT min(id) FROM orders WHERE status = 'shipped');
        END IF;
        COMMIT;
    END LOOP;
END $$;
