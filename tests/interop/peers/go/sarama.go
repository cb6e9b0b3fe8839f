package main

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"
)

type printer struct{}

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Println(string(message.Value))
		session.MarkMessage(message, "")
	}
	return nil
}

func withSarama(action string, servers []string) {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	send := func(producer sarama.SyncProducer, topic, text string) {
		value := sarama.StringEncoder(text)
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Key: value, Value: value})
		check(err)
	}
	switch action {
	case "create":
		admin := must(sarama.NewClusterAdmin(servers, config))
		for name, partitions := range topics {
			check(admin.CreateTopic(name, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 3}, false))
		}
	case "write":
		producer := must(sarama.NewSyncProducer(servers, config))
		for _, line := range lines() {
			send(producer, "work", line)
		}
	case "member":
		group := must(sarama.NewConsumerGroup(servers, "team", config))
		for {
			check(group.Consume(context.Background(), []string{"work"}, printer{}))
		}
	default:
		check(must(sarama.NewClusterAdmin(servers, config)).DeleteTopic("work"))
		config.Producer.Idempotent, config.Producer.Transaction.ID = true, "x"
		config.Producer.RequiredAcks, config.Net.MaxOpenRequests = sarama.WaitForAll, 1
		producer := must(sarama.NewSyncProducer(servers, config))
		check(producer.BeginTxn())
		send(producer, "ledger", "no")
		check(producer.AbortTxn())
		check(producer.BeginTxn())
		send(producer, "ledger", "yes")
		check(producer.CommitTxn())
	}
}
