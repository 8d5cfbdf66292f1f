package io.outfeed.tests;

import static io.outfeed.tests.Producer.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.micrometer.core.instrument.MeterRegistry;
import io.outfeed.client.Event;
import io.outfeed.client.NewEvent;
import io.outfeed.client.OutfeedException;
import io.outfeed.shop.Order;
import io.outfeed.shop.Orders;
import io.outfeed.shop.Shop;
import io.outfeed.spring.OutfeedAutoConfiguration;
import io.outfeed.spring.OutfeedListener;
import io.outfeed.spring.OutfeedListeners;
import io.outfeed.spring.OutfeedPublisher;
import jakarta.persistence.EntityManagerFactory;
import java.math.BigDecimal;
import java.util.ArrayList;
import javax.sql.DataSource;
import org.hibernate.engine.spi.SessionFactoryImplementor;
import org.hibernate.event.spi.EventType;
import org.hibernate.event.spi.PostInsertEventListener;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.health.actuate.endpoint.HealthEndpoint;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.boot.health.contributor.Status;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.orm.jpa.EntityManagerFactoryUtils;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.interceptor.TransactionAspectSupport;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;

@Timeout(120)
class SpringTest {
  private static Producer producer;
  private static ConfigurableApplicationContext shop;

  /** A proxied bean that writes through JDBC. */
  static class Notes {
    private final JdbcTemplate sql;

    Notes(JdbcTemplate sql, MeterRegistry registry) {
      this.sql = sql;
    }

    @Transactional
    @OutfeedListener(name = "${notes.name}", types = "note", deadLetterAfter = 1)
    public void on(Event event) {
      sql.update("insert into notes values (?)", event.entityId());
      if (event.entityId().equals("undone")) {
        TransactionAspectSupport.currentTransactionStatus().setRollbackOnly();
      }
    }
  }

  static class Sound {
    @OutfeedListener(name = "sound")
    void on(Event event) {}
  }

  static class Twin extends Sound {}

  static class Later {
    @Async
    @OutfeedListener(name = "later")
    void on(Event event) {}
  }

  static class Apart {
    @Transactional(propagation = Propagation.REQUIRES_NEW)
    @OutfeedListener(name = "apart")
    void on(Event event) {}
  }

  static class Untyped {
    @OutfeedListener(name = "untyped")
    void on(String event) {}
  }

  @BeforeAll
  static void start() throws Exception {
    producer = new Producer();
    producer.sql.execute("create table notes (id text)");
    shop = Shop.on(producer.url)
        .sources(Notes.class)
        .properties("outfeed.addresses=" + producer.address, "outfeed.heartbeat=500ms", "outfeed.max-backoff=50ms",
            "outfeed.down-after=200ms", "notes.name=notes")
        .run();
  }

  @AfterAll
  static void stop() throws Exception {
    shop.close();
    assertThat(producer.column("select name from outfeed.sink_leases")).isEmpty();
    producer.stop();
  }

  @Test
  void entitiesCommitWithTheirEventsAndWithTheirCheckpoint() {
    Orders orders = shop.getBean(Orders.class);
    orders.place(1, new BigDecimal("0.10000000000000000001"));
    assertThatThrownBy(() -> orders.fail(2, BigDecimal.ONE)).hasMessage("the order has failed");
    orders.place(3, BigDecimal.TEN);
    orders.cancel(3);
    orders.place(4, BigDecimal.TEN);
    String totals = "select id || ' ' || total from totals order by id";
    eventually(() -> assertThat(producer.column(totals)).containsExactly("1 0.10000000000000000001", "4 10"));
    assertThat(producer.column("select metadata::jsonb ->> 'actor' from outfeed.events where entity_type = 'order'"))
        .containsExactly("spring", "spring", "spring", "spring");
    eventually(() -> assertThat(shop.getBean(HealthEndpoint.class).healthForPath("outfeed").getStatus()).isEqualTo(Status.UP));

    // The insert that JPA has put off fails, so the listener blocks.
    producer.sql.update("insert into totals values (5, 0)");
    orders.place(5, BigDecimal.TEN);
    HealthIndicator health = shop.getBean("outfeedHealthIndicator", HealthIndicator.class);
    eventually(() -> assertThat(health.health().getStatus()).isEqualTo(Status.DOWN));
    eventually(() -> assertThat(health.health().getDetails().get("totals").toString()).contains("\"order\" \"5\"", "totals_pkey"));
    assertThat(gauge("lag")).isPositive();
    assertThat(gauge("delay")).isPositive();

    producer.sql.update("delete from totals where id = 5");
    eventually(() -> assertThat(producer.column(totals)).contains("5 10"));
    eventually(() -> assertThat(health.health().getStatus()).isEqualTo(Status.UP));
    eventually(() -> assertThat(gauge("lag") + gauge("delay") + gauge("failing")).isZero());
  }

  @Test
  void aListenerThatRollsBackLosesNoOtherEventAndListenersRestart() {
    OutfeedListeners listeners = shop.getBean(OutfeedListeners.class);
    listeners.stop();
    producer.column("select outfeed.append('note', id, 'made') from unnest(array['a', 'undone', 'b']) id");
    listeners.start();
    eventually(() -> assertThat(producer.column("select id from notes order by id")).containsExactly("a", "b"));
    assertThat(producer.column("select entity_id || ': ' || error from outfeed.dead_letters where consumer = 'notes'"))
        .containsExactly("undone: the listener has marked its transaction for rollback");
  }

  @Test
  void anAppendOutsideATransactionOrAfterItsCommitIsRefused() {
    OutfeedPublisher publisher = shop.getBean(OutfeedPublisher.class);
    var failures = new ArrayList<Throwable>();
    Runnable append = () -> failures.add(catchThrowable(() -> publisher.append(NewEvent.of("stray", "1", "made"))));
    append.run();
    var supports = new TransactionTemplate(shop.getBean(TransactionTemplate.class).getTransactionManager());
    supports.setPropagationBehavior(Propagation.SUPPORTS.value());
    supports.executeWithoutResult(status -> append.run());
    var late = new TransactionSynchronization() {
      @Override
      public void afterCommit() {
        append.run();
      }

      @Override
      public void afterCompletion(int status) {
        append.run();
      }
    };
    shop.getBean(TransactionTemplate.class)
        .executeWithoutResult(status -> TransactionSynchronizationManager.registerSynchronization(late));
    assertThat(failures).hasSize(4)
        .allSatisfy(e -> assertThat(e).isInstanceOf(OutfeedException.class).hasMessageContaining("@Transactional"));
  }

  @Test
  void anAppendAfterTheCommitOfTheApplicationsOwnManagerIsRefused() {
    var manager = new JdbcTransactionManager(producer.database);
    var application = new SpringApplicationBuilder(OutfeedAutoConfiguration.class).initializers((GenericApplicationContext context) -> {
      context.registerBean(DataSource.class, () -> producer.database);
      context.registerBean(JdbcTransactionManager.class, () -> manager);
    });
    try (ConfigurableApplicationContext context = application.run()) {
      var late = new TransactionSynchronization() {
        @Override
        public void afterCommit() {
          context.getBean(OutfeedPublisher.class).append(NewEvent.of("stray", "1", "made"));
        }
      };
      var transaction = new TransactionTemplate(manager);
      assertThatThrownBy(() -> transaction.executeWithoutResult(s -> TransactionSynchronizationManager.registerSynchronization(late)))
          .hasMessageContaining("before its commit");
    }
  }

  @Test
  void anAppendFollowsTheWritesThatJpaHasPutOffAndWorksInsideTheirCallbacks() {
    OutfeedPublisher publisher = shop.getBean(OutfeedPublisher.class);
    EntityManagerFactory factory = shop.getBean(EntityManagerFactory.class);
    PostInsertEventListener callback = insert -> {
      if (insert.getId().equals(100L)) {
        publisher.append(NewEvent.of("flush", "100", "inserted"));
      }
    };
    factory.unwrap(SessionFactoryImplementor.class).getEventListenerRegistry().appendListeners(EventType.POST_INSERT, callback);
    shop.getBean(TransactionTemplate.class).executeWithoutResult(status -> {
      EntityManagerFactoryUtils.getTransactionalEntityManager(factory).persist(new Order(100, BigDecimal.ONE));
      publisher.append(NewEvent.of("flush", "100", "appended"));
    });
    eventually(() -> assertThat(producer.column("select event_type from outfeed.events where entity_type = 'flush' order by id"))
        .containsExactly("inserted", "appended"));
  }

  @Test
  void aBadListenerOrSettingStopsTheApplication() {
    String address = "outfeed.addresses=" + producer.address;
    assertRefused("outfeed.addresses", "outfeed.schema=outfeed", Sound.class);
    assertRefused("outfeed.ssl-bundel", "outfeed.ssl-bundel=feed", Sound.class);
    assertRefused("give each its own", address, Sound.class, Twin.class);
    assertRefused("@Async", address, Later.class);
    assertRefused("REQUIRES_NEW", address, Apart.class);
    assertRefused("void method with one", address, Untyped.class);
  }

  private static void assertRefused(String cause, String setting, Class<?>... listeners) {
    var application = new SpringApplicationBuilder(OutfeedAutoConfiguration.class)
        .sources(listeners)
        .properties(setting, "logging.level.root=off")
        .initializers((GenericApplicationContext context) -> context.registerBean(DataSource.class, () -> producer.database));
    assertThatThrownBy(application::run).rootCause().hasMessageContaining(cause);
  }

  private static double gauge(String figure) {
    return shop.getBean(MeterRegistry.class).get("outfeed.listener." + figure).tag("consumer", "totals").gauge().value();
  }
}
