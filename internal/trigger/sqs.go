package trigger

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"github.com/rouse-dev/rouse/internal/scale"
)

func sqsQueue(p *params) reader {
	queue, levels := p.text("queueURL", meta|env|required), p.thresholds("queueLength", 5, "activationQueueLength")
	account := p.awsAccount(p.text("awsRegion", meta|auth|required), true)
	account.endpoint, p.name = p.url("awsEndpoint", meta, "https", "http").String(), "aws-sqs-"+path.Base("/"+queue)
	counted := []sqstypes.QueueAttributeName{sqstypes.QueueAttributeNameApproximateNumberOfMessages}
	if p.flag("scaleOnInFlight", true) {
		counted = append(counted, sqstypes.QueueAttributeNameApproximateNumberOfMessagesNotVisible)
	}
	if p.flag("scaleOnDelayed", false) {
		counted = append(counted, sqstypes.QueueAttributeNameApproximateNumberOfMessagesDelayed)
	}

	return func(ctx context.Context, w *world) (scale.Sample, error) {
		config, err := account.config(w)
		if err != nil {
			return scale.Sample{}, err
		}
		reply, err := sqs.NewFromConfig(config).GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &queue, AttributeNames: counted})
		// The whole error has the request's id, which is new each time.
		if refused, ok := errors.AsType[smithy.APIError](err); ok {
			return scale.Sample{}, fmt.Errorf("AWS answered %s: %s", refused.ErrorCode(), refused.ErrorMessage())
		} else if err != nil {
			return scale.Sample{}, withoutURL(err)
		}
		total := 0
		for _, name := range counted {
			n, err := strconv.Atoi(reply.Attributes[string(name)])
			if total += n; err != nil {
				return scale.Sample{}, fmt.Errorf("the reply has no %s", name)
			}
		}
		return levels.sample(float64(total)), nil
	}
}
