/**
 * Outfeed for Java services.
 *
 * <ul>
 *   <li>{@link io.outfeed.client.Outbox} appends events in your own transaction.
 *   <li>{@link io.outfeed.client.FeedConsumer} handles a {@link io.outfeed.client.Feed}'s events, with its checkpoint in PostgreSQL.
 *   <li>{@link io.outfeed.client.Subscription} only reads them, and leaves the cursor to you.
 * </ul>
 *
 * <p>The generated clients and servers of both services are in {@code io.outfeed.v1}.
 */
package io.outfeed.client;
