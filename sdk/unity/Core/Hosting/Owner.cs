using System;
using Culvert.Hosting;

namespace Culvert
{
    /// <summary>
    /// A pipe that this player hosts, with no broker or relay. Its other members know its address, it knows theirs, and they take its
    /// word for who sent what. When its pipe closes, theirs do with <see cref="Reasons.MatchEnded"/>. It is safe to use from any thread.
    /// </summary>
    public sealed class Owner : IDisposable
    {
        // The length of 128 bits in base64.
        private const int MinTokenLength = 22;

        internal Owner(Pipe pipe, OwnerAddress address, Hub hub) => (Pipe, Address, Hub) = (pipe, address, hub);

        /// <summary>The owner's own membership.</summary>
        public Pipe Pipe { get; }

        /// <summary>What the game server needs to make tickets. It holds for as long as the pipe is open.</summary>
        public OwnerAddress Address { get; }

        internal Hub Hub { get; }

        /// <summary>Lets in, once, whoever shows the admission's token. A member who arrives up to 3 s before this call waits for it.</summary>
        /// <exception cref="ArgumentException">The admission is not for this pipe, or is unsafe.</exception>
        /// <exception cref="CulvertException">The reason is <see cref="Reasons.LimitReached"/>, or why the pipe has closed.</exception>
        public void Expect(Admission admission)
        {
            Names.Check((admission ?? throw new ArgumentNullException(nameof(admission))).Player, nameof(admission));
            string? problem = admission switch
            {
                _ when admission.Player == Pipe.Membership.Player || admission.Pipe != Pipe.Name =>
                    $"The admission must be for pipe \"{Pipe.Name}\", and for a player other than its owner.",
                { Token: null or { Length: < MinTokenLength } } => "The admission's token could be guessed: make it of at least 128 random bits.",
                { TtlSeconds: < 0 or > Admission.MaxTtlSeconds } or { BytesPerSecond: < 0 } =>
                    $"The admission's ttlSeconds is over {Admission.MaxTtlSeconds}, or a number is negative.",
                _ => null,
            };
            using (Hub.Loop.Enter())
            {
                Hub.Guests.Add(Pipe.Error is { } closed ? throw closed.Copy() : problem == null ? admission : throw new ArgumentException(problem, nameof(admission)));
            }
        }

        /// <summary>Removes a member, and voids the tokens that have been expected for it so far. It is no ban.</summary>
        public void Kick(string player)
        {
            if (Names.Check(player, nameof(player)) == Pipe.Membership.Player)
            {
                throw new ArgumentException("An owner cannot kick itself: dispose of it.", nameof(player));
            }
            using (Hub.Loop.Enter())
            {
                Hub.Kick(player);
            }
        }

        /// <summary>Starts to close the pipe for everyone, and returns at once. The last messages get 2 s to go, and then the port is free.</summary>
        public void Dispose() => Pipe.Dispose();
    }
}
