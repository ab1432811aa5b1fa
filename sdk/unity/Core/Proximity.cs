using System;
using System.Collections.Generic;
using System.Linq;
using System.Numerics;
using Culvert.Client;

namespace Culvert
{
    /// <summary>Turns players' positions into lists for <see cref="Pipe.SetHearing"/>. Keep one for each pipe, since it remembers who heard whom.</summary>
    public sealed class Proximity
    {
        private readonly float range, margin;
        private Dictionary<string, HashSet<string>> heard = new();

        /// <summary>Two players start to hear each other within the range, and stop past it and the margin, which is a tenth of it by default.</summary>
        public Proximity(float range, float? margin = null)
        {
            (this.range, this.margin) = (range, margin ?? range / 10);
            if (!(range > 0 && this.margin >= 0))
            {
                throw new ArgumentOutOfRangeException(nameof(range), "The range must be above 0, and the margin not below it.");
            }
        }

        /// <summary>Lists the nearest 200 in range of each player. One who has dropped out since the last call gets an empty list.</summary>
        public Dictionary<string, IReadOnlyList<string>> Update(IReadOnlyDictionary<string, Vector3> positions)
        {
            var near = positions.Keys.ToDictionary(player => player, _ => new List<(float Distance, string Player)>());
            var players = positions.Where(player => float.IsFinite(player.Value.LengthSquared())).OrderBy(player => player.Value.X).ToList();
            for (int i = 0; i < players.Count; i++)
            {
                for (int j = i + 1; j < players.Count && players[j].Value.X - players[i].Value.X <= range + margin; j++)
                {
                    var (a, b, distance) = (players[i].Key, players[j].Key, Vector3.Distance(players[i].Value, players[j].Value));
                    if (distance <= range || (distance <= range + margin && heard.GetValueOrDefault(a)?.Contains(b) == true))
                    {
                        near[a].Add((distance, b));
                        near[b].Add((distance, a));
                    }
                }
            }
            var lists = heard.Keys.Union(near.Keys).ToDictionary(player => player, player => (IReadOnlyList<string>)Nearest(near.GetValueOrDefault(player) ?? new()));
            heard = near.ToDictionary(player => player.Key, player => new HashSet<string>(player.Value.Select(other => other.Player)));
            return lists;
        }

        private static string[] Nearest(List<(float Distance, string Player)> others) =>
            others.OrderBy(other => other.Distance).Take(HearingTable.MaxHeard).Select(other => other.Player).OrderBy(name => name, StringComparer.Ordinal).ToArray();
    }
}
