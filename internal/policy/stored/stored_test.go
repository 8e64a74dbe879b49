package stored

import (
	"math"
	"testing"
)

// encode writes sections 1 and 2, with the numbers given for each.
func encode(first, second []float64) []byte {
	c := Encoder(nil)
	for i, numbers := range [][]float64{first, second} {
		g := c.Section(byte(i + 1))
		for j := range numbers {
			c.Float(&numbers[j])
		}
		c.End(g)
	}
	return c.Bytes()
}

func TestSectionsOutliveChangesToOthersAndToTheirOwnEnds(t *testing.T) {
	for name, test := range map[string]struct {
		data  []byte
		tag   byte
		want  [2]float64
		whole bool
	}{
		"as written":             {encode([]float64{1}, []float64{2, 3}), 2, [2]float64{2, 3}, true},
		"a field has been added": {encode([]float64{1}, []float64{2, 3}), 1, [2]float64{1, 0}, true},
		"written with one more":  {encode([]float64{1, 2, 3}, nil), 1, [2]float64{1, 2}, true},
		"a new section":          {encode([]float64{1}, []float64{2}), 3, [2]float64{}, true},
		"cut short":              {encode(nil, []float64{2, 3})[:16], 2, [2]float64{2, 0}, true},
		"an impossible number":   {encode([]float64{math.Inf(1), 1}, nil), 1, [2]float64{math.Inf(1), 1}, false},
		"another is impossible":  {encode([]float64{math.NaN()}, []float64{2}), 2, [2]float64{2, 0}, true},
	} {
		got, c := [2]float64{9, 9}, Decoder(test.data)
		g := c.Section(test.tag)
		c.Float(&got[0])
		c.Float(&got[1])
		if whole := c.End(g); got != test.want || whole != test.whole {
			t.Errorf("%s: read %v, whole %v", name, got, whole)
		}
	}
}
