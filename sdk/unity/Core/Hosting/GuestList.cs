using System;
using System.Collections.Generic;
using System.Linq;
using System.Security.Cryptography;
using System.Text;
using Culvert.Engine;
using Culvert.Net;
using Culvert.Wire;

namespace Culvert.Hosting
{
    /// <summary>What an owner has in place of signed tokens: those that the game server has told it to expect.</summary>
    internal sealed class GuestList
    {
        private const double Day = 24 * 3600;
        private const int MaxGrants = 1 << 13;

        private readonly Loop loop;
        private readonly Queue<Grant> grants = new(); // oldest first

        // By the hash of the token and of the secret, so that the time a lookup takes tells nothing of either.
        private readonly Dictionary<string, Grant> byHash = new();
        private ulong lastId;

        public GuestList(Loop loop) => this.loop = loop;

        public static string NewToken()
        {
            byte[] bits = new byte[16];
            RandomNumberGenerator.Fill(bits);
            return BitConverter.ToString(bits).Replace("-", "");
        }

        public static string Hash(string token) => Pins.Hash(Encoding.UTF8.GetBytes(token));

        public void Add(Admission admission, double renewableFor = Day)
        {
            // A dead token is kept for a day, so that news which comes twice cannot revive it or undo a kick.
            while (grants.TryPeek(out var old) && loop.Now > old.ValidUntil + Day)
            {
                byHash.Remove(grants.Dequeue().TokenHash);
                byHash.Remove(Hash(old.Secret));
            }
            if (byHash.ContainsKey(Hash(admission.Token)))
            {
                return;
            }
            if (grants.Count == MaxGrants)
            {
                throw new CulvertException(Reasons.LimitReached, $"an owner takes {MaxGrants} tokens a day: issue fewer");
            }
            var grant = new Grant(loop, ++lastId, admission, renewableFor);
            byHash[grant.TokenHash] = byHash[Hash(grant.Secret)] = grant;
            if (renewableFor < Loop.Never)
            {
                grants.Enqueue(grant);
            }
        }

        public Grant? Find(string hash) => byHash.GetValueOrDefault(hash);

        public void Void(string player)
        {
            foreach (var grant in grants.Where(grant => grant.Player == player))
            {
                grant.Kicked = true;
            }
        }
    }

    /// <summary>One admission's right to be in the pipe, with the limits that rejoining must not reset.</summary>
    internal sealed class Grant
    {
        // Every join costs each other member control frames, which are never paced or dropped.
        private const int JoinsPerSecond = 2, JoinBurst = 16;

        private readonly Loop loop;
        private readonly TokenBucket joins;
        private readonly double renewableFor;
        private byte[]? nonce;
        private double renewableUntil;

        public Grant(Loop loop, ulong id, Admission admission, double renewableFor)
        {
            (this.loop, Id, Player, TokenHash, this.renewableFor) = (loop, id, admission.Player, GuestList.Hash(admission.Token), renewableFor);
            Permissions = (admission.Send ? Permissions.Send : 0) | (admission.Receive ? Permissions.Receive : 0);
            ValidUntil = loop.Now + (admission.TtlSeconds == 0 ? Admission.DefaultTtlSeconds : admission.TtlSeconds);
            Rate = admission.BytesPerSecond == 0 ? null : new TokenBucket(loop, admission.BytesPerSecond, Math.Max(admission.BytesPerSecond, Frame.MinWindow));
            joins = new TokenBucket(loop, JoinsPerSecond, JoinBurst);
        }

        public static CulvertException KickedOut => new(Reasons.Kicked, "the owner has removed this player: only a later ticket lets it back in");

        /// <summary>It rises with each admission.</summary>
        public ulong Id { get; }

        public string Player { get; }

        public Permissions Permissions { get; }

        public string TokenHash { get; }

        /// <summary>Stands for the token once that is spent, any number of times.</summary>
        public string Secret { get; } = GuestList.NewToken();

        public double ValidUntil { get; }

        public TokenBucket? Rate { get; }

        public bool Kicked { get; set; }

        public double BannedUntil { get; set; } = double.NegativeInfinity;

        public bool May(Permissions permission) => (Permissions & permission) != 0;

        /// <summary>Why a join that shows the token or the secret cannot get in now, if it cannot.</summary>
        public CulvertException? Refusal(JoinRequest join)
        {
            bool byToken = join.TokenHash == TokenHash;
            return loop.Now > (byToken ? ValidUntil : renewableUntil) ? new(Reasons.TokenExpired, "the token was not used in time: ask for a new ticket")
                : byToken && nonce != null && !CryptographicOperations.FixedTimeEquals(nonce, join.Nonce)
                    ? new(Reasons.TokenSpent, "the token has been used: each works once, so ask for a new ticket")
                : Kicked ? KickedOut
                : loop.Now < BannedUntil ? Later(Reasons.RateLimited, "this player sent far more than it may: wait, then send less", BannedUntil - loop.Now)
                : joins.Left < 1 || Rate?.Left < 0 ? Later(Reasons.LimitReached, "this player is rejoining too often: wait, then try again", 1.0 / JoinsPerSecond)
                : null;
        }

        /// <summary>Counts a join that got in. The same nonce works again, for a client that missed the reply.</summary>
        public void Spend(JoinRequest join)
        {
            joins.Take(1);
            if (nonce == null)
            {
                (nonce, renewableUntil) = (join.Nonce, loop.Now + renewableFor);
            }
        }

        public static CulvertException Later(string reason, string detail, double wait) => new(reason, detail) { Temporary = true, RetryAfter = TimeSpan.FromSeconds(wait) };
    }
}
