package io.outfeed.shop;

import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.Table;
import java.math.BigDecimal;

/** The listener's copy of an order. */
@Entity(name = "ShopTotal")
@Table(name = "totals")
public class Total {
  @Id
  private long id;
  private BigDecimal total;

  protected Total() {}

  public Total(long id, BigDecimal total) {
    this.id = id;
    this.total = total;
  }
}
