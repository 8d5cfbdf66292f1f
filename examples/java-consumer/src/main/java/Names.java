import com.zaxxer.hikari.HikariDataSource;
import io.outfeed.client.Feed;
import io.outfeed.client.FeedConsumer;
import io.outfeed.client.Query;

/** Keeps the table names (id text primary key, name text) equal to the producer's users. Takes HOST:PORT and a JDBC URL. */
public class Names {
  record User(String name) {}

  public static void main(String[] arguments) throws InterruptedException {
    var database = new HikariDataSource();
    database.setJdbcUrl(arguments[1]);
    Feed feed = Feed.at(arguments[0]).withToken(System.getenv().getOrDefault("OUTFEED_TOKEN", ""));
    FeedConsumer.builder("names", feed, database).query(Query.types("users").withState(true)).once((transaction, event) -> {
      String upsert = "insert into names values (?, ?) on conflict (id) do update set name = excluded.name";
      try (var statement = transaction.prepareStatement(event.state().gone() ? "delete from names where id = ?" : upsert)) {
        statement.setString(1, event.entityId());
        if (!event.state().gone()) {
          statement.setString(2, event.state().as(User.class).name());
        }
        statement.execute();
      }
    }).run();
  }
}
