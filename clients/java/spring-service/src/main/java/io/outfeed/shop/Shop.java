package io.outfeed.shop;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;

/** The Spring service that tests/clients/doc.go describes. */
@SpringBootApplication(proxyBeanMethods = false)
public class Shop {
  public static void main(String[] arguments) {
    SpringApplicationBuilder application = on(System.getenv("DRIVER_DB"));
    String addresses = System.getenv().getOrDefault("DRIVER_ADDRS", "");
    if (!addresses.isEmpty()) {
      application.properties("outfeed.addresses=" + addresses);
    }
    try (ConfigurableApplicationContext context = application.run(arguments)) {
      Orders orders = context.getBean(Orders.class);
      System.out.println("started");
      var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
      input.lines().forEach(line -> System.out.println(run(orders, line.split(" "))));
    }
  }

  /** The application on the database at a postgres:// URL. */
  public static SpringApplicationBuilder on(String url) {
    URI uri = URI.create(url);
    return new SpringApplicationBuilder(Shop.class).properties(
        "spring.datasource.url=jdbc:postgresql://" + uri.getHost() + ":" + uri.getPort() + uri.getRawPath(),
        "spring.datasource.username=" + uri.getUserInfo());
  }

  private static String run(Orders orders, String[] words) {
    try {
      long id = Long.parseLong(words[1]);
      switch (words[0]) {
        case "place" -> orders.place(id, new BigDecimal(words[2]));
        case "cancel" -> orders.cancel(id);
        case "fail" -> orders.fail(id, new BigDecimal(words[2]));
        default -> throw new IllegalArgumentException("unknown command " + words[0]);
      }
      return "committed";
    } catch (RuntimeException e) {
      System.err.println(e);
      return "rolled back";
    }
  }
}
