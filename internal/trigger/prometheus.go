package trigger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/rouse-dev/rouse/internal/scale"
)

func prometheus(p *params) reader {
	h, levels, nullIsZero := p.web(), p.thresholds("threshold", 0, "activationThreshold"), p.flag("ignoreNullValues", true)
	query := p.pairs("queryParameters", meta)
	query["query"] = p.text("query", meta|required)
	if namespace := p.text("namespace", meta); namespace != "" {
		query["namespace"] = namespace
	}
	address := withQuery(p.url("serverAddress", meta|required, "http", "https").JoinPath("api/v1/query"), query)
	for name, value := range p.pairs("customHeaders", meta) {
		h.header(p, "customHeaders", name, value)
	}
	p.inert("send X-Scope-OrgID in customHeaders", "cortexOrgID")
	region := p.text("awsRegion", meta|auth)
	account := p.awsAccount(region, region != "")

	return func(ctx context.Context, w *world) (scale.Sample, error) {
		signed := *h
		if region != "" {
			signed.steps = append(signed.steps[:len(h.steps):len(h.steps)], account.sign(w, "aps"))
		}
		value, missing, err := queryPrometheus(ctx, w, &signed, address)
		if err == nil && missing != "" && !nullIsZero {
			err = errors.New(missing + ", and ignoreNullValues is false")
		}
		sample := levels.sample(value)
		sample.Missing = missing
		return sample, err
	}
}

func queryPrometheus(ctx context.Context, w *world, h *web, address *url.URL) (value float64, missing string, err error) {
	type reply struct {
		Status, ErrorType, Error string
		Data                     struct {
			ResultType string
			Result     json.RawMessage
		}
	}
	answer, err := getJSON[reply](ctx, w, h, address.String())
	if refused, ok := errors.AsType[*refusal](err); ok && json.Unmarshal(refused.body, &answer) == nil && answer.ErrorType != "" {
		return 0, "", fmt.Errorf("the query is refused: %s", answer.Error)
	} else if err != nil {
		return 0, "", err
	}
	result := gjson.ParseBytes(answer.Data.Result)
	switch series := result.Get("#").Int(); {
	case answer.Status != "success":
		return 0, "", errors.New("the reply is not that of Prometheus' API; check serverAddress")
	case answer.Data.ResultType == "scalar":
	case answer.Data.ResultType != "vector":
		return 0, "", fmt.Errorf("the query gives a %.20s; it must give one number", answer.Data.ResultType)
	case series == 0:
		return 0, "the query gives no series", nil
	case series > 1:
		return 0, "", fmt.Errorf("the query gives %d series; make them one, as with sum()", series)
	default:
		result = result.Get("0.value")
	}
	if value, err = strconv.ParseFloat(result.Get("1").String(), 64); err != nil {
		return 0, "", errors.New("the query's result is no number")
	} else if math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, fmt.Sprint("the query gives ", value), nil
	}
	return value, "", nil
}
