package httpserve

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/culvert/culvert/internal/limit/limitflag"
)

// Why a body was not read.
var (
	ErrBodyTooLarge = errors.New("the body is too large")
	ErrBodyCutShort = errors.New("the body did not arrive whole")
)

// ReadBody reads a body within the server's limit, or within atLeast bytes if that is more.
func ReadBody(r *http.Request, atLeast int) ([]byte, error) {
	config := &Config{Limits: Limits{MaxBodyBytes: defaultBodyBytes}} // for a request that did not come through [Run]
	if s := socketOf(r); s != nil {
		config = s.config
	}
	most := int64(max(config.Limits.MaxBodyBytes, atLeast))
	var body []byte
	var err error
	if r.ContentLength <= most {
		body, err = io.ReadAll(io.LimitReader(r.Body, most+1))
	}
	switch {
	case max(r.ContentLength, int64(len(body))) > most:
		config.Refused.By(limitflag.BodyBytes)
		return nil, fmt.Errorf("%w: send at most %d bytes (--%s)", ErrBodyTooLarge, most, limitflag.BodyBytes)
	case errors.Is(err, os.ErrDeadlineExceeded):
		config.Refused.By(limitflag.HTTPTimeout)
		return nil, fmt.Errorf("%w within %v (--%s): send the request again", ErrBodyCutShort, config.Limits.Timeout, limitflag.HTTPTimeout)
	case err != nil:
		return nil, fmt.Errorf("%w: send the request again", ErrBodyCutShort)
	}
	return body, nil
}
