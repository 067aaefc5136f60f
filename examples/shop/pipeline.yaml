# logwake run examples/shop/pipeline.yaml
id: shop
source:
  url: ${env:SHOP_URL}
  tables: [public.products, public.orders]
sinks:
  - id: events
    type: kafka
    brokers: ${env:SHOP_BROKERS:-localhost:9092}
