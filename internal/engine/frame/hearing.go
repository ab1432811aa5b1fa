package frame

import "github.com/culvert/culvert/pipe"

// Hearing is a director's change to its pipe's hearing table. It replaces the lists that it names.
type Hearing struct {
	Channel uint64
	Lists   []List
}

// List is whom one listener hears.
type List struct {
	Listener string
	Speakers []string
}

func (f Hearing) Append(b []byte) []byte {
	w := begin(b, TypeHearing).uint(f.Channel).uint(uint64(len(f.Lists)))
	for _, list := range f.Lists {
		w = w.string(list.Listener).uint(uint64(len(list.Speakers)))
		for _, speaker := range list.Speakers {
			w = w.string(speaker)
		}
	}
	return w.end()
}

// ParseHearing parses a Hearing's body.
func ParseHearing(body []byte) (Hearing, error) {
	r := reader{rest: body}
	f := Hearing{Channel: r.uint()}
	for lists := r.uint(); lists > 0 && !r.failed; lists-- {
		list, count := List{Listener: r.name()}, r.uint()
		if count > pipe.MaxHeard {
			return f, pipe.ErrProtocol.Errorf("a list holds at most %d speakers", pipe.MaxHeard)
		}
		for ; count > 0 && !r.failed; count-- {
			list.Speakers = append(list.Speakers, r.name())
		}
		f.Lists = append(f.Lists, list)
	}
	return f, r.err("Hearing")
}
