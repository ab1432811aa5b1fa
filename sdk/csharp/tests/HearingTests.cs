using System.Collections.Generic;
using System.Linq;
using System.Numerics;
using Culvert.Tests.Scripted;

namespace Culvert.Tests
{
    internal static class HearingTests
    {
        public static void NobodyFlickersAtTheEdgeOfTheRange()
        {
            var proximity = new Proximity(10);
            string HeardAt(float x) => string.Join("", proximity.Update(new Dictionary<string, Vector3> { ["a"] = default, ["b"] = new(0, x, 0), ["lost"] = new(float.NaN) })["a"]);
            Check.Equal(",b,b,,", string.Join(",", new[] { 10.5f, 10, 10.9f, 11.1f, 10.5f }.Select(HeardAt)));
            HeardAt(1);
            Check.Equal(0, proximity.Update(new Dictionary<string, Vector3> { ["a"] = default })["b"].Count);
        }

        public static void ATablePastItsLimitIsRefusedWhole()
        {
            using var runner = new Runner().Play("after joining as a director");
            Dictionary<string, IReadOnlyList<string>> Table(int lists, int speakers) => Enumerable.Range(0, lists)
                .ToDictionary(i => $"p{i}", _ => (IReadOnlyList<string>)Enumerable.Range(1000, speakers).Select(i => new string('x', 124) + i).ToArray());
            Check.Fails(Reasons.LimitReached, "200 speakers", () => runner.Pipe.SetHearing(Table(1, 201)));
            Check.Fails(Reasons.LimitReached, "524288 bytes", () => runner.Pipe.SetHearing(Table(20, 200)));
            runner.Play("quiet 100");
            runner.Pipe.SetHearing(Table(19, 200));
            runner.Play("repeat 19 client Hearing 1 1 ...", "quiet 100");
        }
    }
}
