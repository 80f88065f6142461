// Prints each decision: go generate && go run . 127.0.0.1:9092
package main

//go:generate ../../../.tools/node_modules/.bin/buf generate

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	sluicegatev1 "subscriber/gen/sluicegate/v1"
)

func parse(record *kgo.Record) (*sluicegatev1.Decision, error) {
	decision := &sluicegatev1.Decision{}
	for _, header := range record.Headers {
		if header.Key == "content-type" && string(header.Value) == "application/json" {
			return decision, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(record.Value, decision)
		}
	}
	return decision, proto.Unmarshal(record.Value, decision)
}

func main() {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(os.Args[1]),
		kgo.ConsumerGroup("example-go"),
		kgo.ConsumeTopics("sluicegate.decisions.v1"),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(context.Background())
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		fetches.EachRecord(func(record *kgo.Record) {
			decision, err := parse(record)
			if err != nil {
				log.Print(err)
				return
			}
			fmt.Println(decision.GetId(), decision.GetVerdict(), decision.GetPolicy())
		})
	}
}
