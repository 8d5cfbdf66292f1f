package io.outfeed.shop;

import io.outfeed.client.Event;
import io.outfeed.spring.OutfeedListener;
import jakarta.persistence.EntityManager;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.stereotype.Component;

/** Keeps a copy of each order's total. A repeated event would fail on the primary key. */
@Component
@ConditionalOnProperty("outfeed.addresses")
class Totals {
  private final EntityManager entities;

  Totals(EntityManager entities) {
    this.entities = entities;
  }

  @OutfeedListener(name = "totals", types = "order")
  void on(Event event) {
    if (event.eventType().equals("placed")) {
      Orders.Placed order = event.payload(Orders.Placed.class);
      entities.persist(new Total(order.id(), order.total()));
    } else {
      entities.remove(entities.find(Total.class, Long.parseLong(event.entityId())));
    }
  }
}
