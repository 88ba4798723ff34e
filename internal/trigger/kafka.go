package trigger

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/rouse-dev/rouse/internal/scale"
)

// kafkaRules turn the lag of partitions into a value.
type kafkaRules struct {
	levels                                           thresholds
	fromEarliest, uncommittedIsZero                  bool
	idleConsumers, onlyLagging, evenly, excludeStuck bool

	committed map[kafkaPartition]int64 // at the last reading
}

type kafkaPartition struct {
	topic  string
	number int32
}

// kafkaOffsets has -1 for committed if the group has committed nothing.
type kafkaOffsets struct{ start, committed, end int64 }

func kafka(p *params) reader {
	cluster, group, topic := p.kafkaCluster(), p.text("consumerGroup", meta|env|required), p.text("topic", meta|env)
	rules := &kafkaRules{
		levels: p.thresholds("lagThreshold", 10, "activationLagThreshold"), fromEarliest: p.choice("offsetResetPolicy", meta, "latest", "earliest") == "earliest",
		uncommittedIsZero: p.flag("scaleToZeroOnInvalidOffset", false), excludeStuck: p.flag("excludePersistentLag", false),
		idleConsumers: p.flag("allowIdleConsumers", false), onlyLagging: p.flag("limitToPartitionsWithLag", false),
		evenly: p.flag("ensureEvenDistributionOfPartitions", false),
	}
	if rules.onlyLagging && (rules.idleConsumers || rules.evenly) {
		p.refuse("limitToPartitionsWithLag", "contradicts allowIdleConsumers and ensureEvenDistributionOfPartitions; keep one")
	}
	var only [][2]int32
	p.get("partitionLimitation", meta, func(text string) (err error) {
		p.need("topic", meta|env, " with partitionLimitation")
		only, err = parseRanges(text)
		return err
	})
	p.inert("the client finds out for itself", "version", "fullMetadata")
	if p.name = "kafka-" + topic; topic == "" {
		p.name = "kafka-" + group + "-topics"
	}

	return func(ctx context.Context, w *world) (scale.Sample, error) {
		client, err := cluster.client(w)
		if err != nil {
			return scale.Sample{}, err
		}
		offsets, err := kafkaPositions(ctx, client, group, topic)
		if err != nil {
			return scale.Sample{}, err
		}
		for partition := range offsets {
			if only != nil && !slices.ContainsFunc(only, func(r [2]int32) bool { return r[0] <= partition.number && partition.number <= r[1] }) {
				delete(offsets, partition)
			}
		}
		sample := rules.sample(offsets)
		if len(offsets) == 0 {
			sample.Missing = "the group has committed to no topic, or there is no such partition"
		}
		return sample, nil
	}
}

func parseRanges(text string) (ranges [][2]int32, _ error) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			to = from
		}
		low, lowErr := strconv.ParseInt(from, 10, 32)
		high, highErr := strconv.ParseInt(to, 10, 32)
		if lowErr != nil || highErr != nil || high < low {
			return nil, fmt.Errorf(`%q is not a list such as "0,2,5-9"`, text)
		}
		ranges = append(ranges, [2]int32{int32(low), int32(high)})
	}
	return ranges, nil
}

// kafkaPositions reads the commits first, so that a consumer which goes on meanwhile is never ahead of the end.
func kafkaPositions(ctx context.Context, client *kadm.Client, group, topic string) (map[kafkaPartition]kafkaOffsets, error) {
	commits, err := kafkaCommits(ctx, client, group)
	if err != nil {
		return nil, err
	}
	topics := []string{topic}
	if topic == "" {
		if topics = commits.Partitions().Topics(); len(topics) == 0 {
			return nil, nil
		}
	}
	starts, err := whole(client.ListStartOffsets(ctx, topics...))
	if err != nil {
		return nil, err
	}
	ends, err := whole(client.ListEndOffsets(ctx, topics...))
	all := map[kafkaPartition]kafkaOffsets{}
	ends.Each(func(end kadm.ListedOffset) {
		start, _ := starts.Lookup(end.Topic, end.Partition)
		offsets := kafkaOffsets{start: start.Offset, committed: -1, end: end.Offset}
		if commit, found := commits.Lookup(end.Topic, end.Partition); found {
			offsets.committed = commit.At
		}
		all[kafkaPartition{end.Topic, end.Partition}] = offsets
	})
	return all, err
}

// whole fails if any partition has, whose lag would otherwise count as 0.
func whole(offsets kadm.ListedOffsets, err error) (kadm.ListedOffsets, error) {
	if err == nil {
		err = offsets.Error()
	}
	return offsets, err
}

func (r *kafkaRules) sample(offsets map[kafkaPartition]kafkaOffsets) scale.Sample {
	var total, moving float64
	lagging, committed := 0, map[kafkaPartition]int64{}
	for partition, o := range offsets {
		// What retention has removed is no work.
		lag := float64(max(0, o.end-max(o.committed, o.start)))
		switch {
		case o.committed >= 0:
			committed[partition] = o.committed
		case r.uncommittedIsZero:
			lag = 0
		case !r.fromEarliest:
			lag = 1 // a consumer must run, to commit a place to count from
		}
		total += lag
		if before, seen := r.committed[partition]; lag > 0 && (!r.excludeStuck || !seen || before != o.committed) {
			moving, lagging = moving+lag, lagging+1
		}
	}
	r.committed = committed

	each, useful := r.levels.target, len(offsets)
	if r.evenly && moving > 0 {
		consumers := 1
		for consumers < useful && (useful%consumers != 0 || float64(consumers)*each < moving) {
			consumers++
		}
		moving = float64(consumers) * each
	}
	if r.onlyLagging {
		useful = lagging
	}
	if !r.idleConsumers {
		moving = min(moving, float64(useful)*each)
	}
	sample := r.levels.sample(moving)
	sample.Active = total > r.levels.activation
	return sample
}
