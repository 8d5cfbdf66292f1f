package io.outfeed.shop;

import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.Table;
import java.math.BigDecimal;

/** The shop's own row. */
@Entity(name = "ShopOrder")
@Table(name = "orders")
public class Order {
  @Id
  private long id;
  private BigDecimal total;

  protected Order() {}

  public Order(long id, BigDecimal total) {
    this.id = id;
    this.total = total;
  }
}
