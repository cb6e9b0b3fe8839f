//! What a large project costs. This is here since `check` works on another thread, where allocations are not counted.

use super::*;

/// So many brokers in one cluster, and as many applications, each of which names its own broker.
fn project(brokers: usize, inside: &str) -> Compose {
    let mut yaml = "x-app: &app { image: app }\nservices:\n".to_owned();
    for id in 1..=brokers {
        let (port, inside) = (19_000 + id, inside.replace("{id}", &id.to_string()));
        let (roles, controller) = if id <= 3 { ("broker,controller", ",C://:9093") } else { ("broker", "") };
        yaml += &format!(
            "  app{id}: {{ <<: *app, environment: {{ KAFKA_BOOTSTRAP_SERVERS: 'kafka{id}:29092' }} }}
  kafka{id}:
    image: apache/kafka:4.0.0
    ports: ['{port}:9092']
    environment:
      CLUSTER_ID: MkU3OEVBNTcwNTJENDM2Qk
      KAFKA_NODE_ID: {id}
      KAFKA_PROCESS_ROLES: {roles}
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka1:9093,2@kafka2:9093,3@kafka3:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: C
      KAFKA_LISTENERS: IN://:29092,OUT://:9092{controller}
      KAFKA_ADVERTISED_LISTENERS: IN://{inside}:29092,OUT://localhost:{port}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: C:PLAINTEXT,IN:PLAINTEXT,OUT:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: IN
"
        );
    }
    Compose::parse(&yaml).unwrap()
}

fn examined(compose: &Compose) -> (Report, u64) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let mut report = Report::default();
    let cost = allocation_counter::measure(|| report = runtime.block_on(compose.examine()));
    (report, cost.count_total)
}

#[test]
fn a_hundred_services_cost_under_twenty_times_as_much_as_ten() {
    for (inside, is_sound) in [("kafka{id}", true), ("localhost", false)] {
        let [(_, few), (report, many)] = [5, 50].map(|brokers| examined(&project(brokers, inside)));
        println!("advertising {inside}: {few} allocations for 10 services, and {many} for 100");
        assert_eq!(report.passed(), is_sound, "{report}");
        if is_sound {
            assert!(report.access.len() == 51 && report.access.iter().all(|access| access.addresses.len() == 50));
        } else {
            let of_app = report.failures().find(|finding| finding.service.as_deref() == Some("app7")).unwrap();
            assert!(of_app.detail.contains("kafka7:29092 answers and advertises localhost:29092"), "{report}");
        }
        // The report itself lists every broker for every service, so the cost cannot be quite linear.
        assert!(many < 20 * few);
    }
}
