import java.net.InetSocketAddress;
import java.util.HashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;

/** Serves Iceberg's reference REST catalog on a loopback port. Its arguments are the port and a folder. */
public class RestCatalog {
    public static void main(String[] arguments) throws Exception {
        var properties = new HashMap<String, String>();
        properties.put("uri", "jdbc:sqlite:" + arguments[1] + "/tables.sqlite");
        properties.put("warehouse", "file://" + arguments[1]);
        var tables = new JdbcCatalog();
        tables.setConf(new Configuration());
        tables.initialize("rest", properties);

        var routes = new ServletContextHandler();
        routes.addServlet(new RESTCatalogServlet(new RESTCatalogAdapter(tables)), "/*");
        var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
        // The protocol joins a namespace's levels with %1F, which Jetty would refuse.
        var http = server.getConnectors()[0].getConnectionFactory(HttpConnectionFactory.class);
        http.getHttpConfiguration().setUriCompliance(UriCompliance.UNSAFE);
        routes.getServletHandler().setDecodeAmbiguousURIs(true);
        server.setHandler(routes);
        server.start();
    }
}
