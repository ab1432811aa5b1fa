using System;
using System.Collections.Generic;
using System.Linq;
using Culvert.Net;

namespace Culvert
{
    /// <summary>What one player found. It travels to the game server as JSON.</summary>
    public sealed class Measurements
    {
        /// <summary>How many measurements a broker takes from one player.</summary>
        public const int MaxRegions = 128;

        /// <summary>Keeps the first <see cref="MaxRegions"/>.</summary>
        public Measurements(IEnumerable<Measurement> regions) => Regions = regions.Take(MaxRegions).ToArray();

        /// <summary>One measurement for each region.</summary>
        public IReadOnlyList<Measurement> Regions { get; }

        /// <summary>The form that <see cref="Json.Write"/> takes.</summary>
        internal Dictionary<string, object> Fields => new()
        {
            ["regions"] = Regions.Select(path => new Dictionary<string, object> { ["id"] = path.Id, ["rttMs"] = path.RttMs, ["loss"] = path.Loss }),
        };

        /// <summary>Reads what any of Culvert's clients wrote. An entry that makes no sense counts as a region not reached.</summary>
        /// <exception cref="FormatException">The text is not JSON.</exception>
        public static Measurements Parse(string text) => new(Json.Parse(text)["regions"].Items.Select(path =>
            new Measurement(path["id"].Text, NumberOf(path["rttMs"]), path["loss"].IsNull ? 0 : NumberOf(path["loss"]))));

        /// <summary>The text to send to the game server.</summary>
        public string ToJson() => Json.Write(Fields);

        // The usual zero would make the best path of all.
        private static double NumberOf(Json value) => value.IsNumber ? value.Number : -1;
    }
}
