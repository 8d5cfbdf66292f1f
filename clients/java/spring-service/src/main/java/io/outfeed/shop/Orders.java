package io.outfeed.shop;

import io.outfeed.client.NewEvent;
import io.outfeed.spring.OutfeedPublisher;
import jakarta.persistence.EntityManager;
import java.math.BigDecimal;
import java.util.Map;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/** Stores orders, and appends their events. */
@Service
@Transactional
public class Orders {
  /** The payload of "placed". */
  public record Placed(long id, BigDecimal total) {}

  private final EntityManager entities;
  private final OutfeedPublisher outfeed;

  Orders(EntityManager entities, OutfeedPublisher outfeed) {
    this.entities = entities;
    this.outfeed = outfeed;
  }

  public void place(long id, BigDecimal total) {
    outfeed.annotate(Map.of("actor", "spring"));
    entities.persist(new Order(id, total));
    outfeed.append(NewEvent.of("order", Long.toString(id), "placed").withPayload(new Placed(id, total)));
  }

  public void cancel(long id) {
    outfeed.annotate(Map.of("actor", "spring"));
    entities.remove(entities.find(Order.class, id));
    outfeed.append(NewEvent.of("order", Long.toString(id), "cancelled"));
  }

  public void fail(long id, BigDecimal total) {
    place(id, total);
    entities.flush();
    throw new IllegalStateException("the order has failed");
  }
}
