package io.outfeed.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Makes a bean's {@code void} method with one parameter, an {@link io.outfeed.client.Event}, a consumer of the feed.
 * It runs in the transaction that moves its checkpoint, so what it writes through JPA or JDBC commits once.
 */
@Documented
@Target(ElementType.METHOD)
@Retention(RetentionPolicy.RUNTIME)
public @interface OutfeedListener {
  /** Identifies the checkpoint. It and the lists may hold {@code ${placeholders}}. */
  String name();

  /** Entity types. An empty list matches everything. */
  String[] types() default {};

  String[] eventTypes() default {};

  String[] tenants() default {};

  String[] entities() default {};

  /** Selects the updates that changed one of these columns, in tables that are tracked with their changes. */
  String[] changed() default {};

  /** Asks for each entity's current state with its event. */
  boolean state() default false;

  /** Begins at the head if there is no checkpoint, and not at the oldest event kept. */
  boolean fromNow() default false;

  /** The failed attempts after which an event is stored as a dead letter and passed over. With 0 it blocks. */
  int deadLetterAfter() default 0;

  /** Runs the method in no transaction, for effects outside the database. It must be safe to repeat. */
  boolean atLeastOnce() default false;
}
