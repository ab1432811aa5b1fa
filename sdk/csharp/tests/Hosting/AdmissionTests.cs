using System;
using System.Linq;
using Culvert.Engine;
using Culvert.GameServer;
using Culvert.Hosting;

namespace Culvert.Tests.Hosting
{
    /// <summary>Who gets into an owner's pipe.</summary>
    internal static class AdmissionTests
    {
        public static void ATokenWorksOnceInTimeAndForItsOwnPlayer()
        {
            using var party = new Party();
            var (ticket, admission) = party.Pair(new MemberRequest("mallory", "game"));
            Check.Fails(Reasons.TokenInvalid, "give it to the owner", () => party.Join(ticket));

            var early = party.NewGuest("bob").Client.JoinAsync(Ticket.Parse(ticket.ToJson().Replace("mallory", "bob")));
            party.Run(2);
            party.Owner.Expect(admission);
            party.Await(early);
            party.Alice.Saw("Joined mallory");

            party.Owner.Expect(admission);
            Check.Fails(Reasons.TokenSpent, "new ticket", () => party.Join(ticket));
            var late = party.Invite("carol");
            party.Clock.Advance(301);
            Check.Fails(Reasons.TokenExpired, "new ticket", () => party.Join(late));
        }

        public static void AKickVoidsTheTokensSoFar()
        {
            using var party = new Party();
            var bob = party.Join("bob");
            var spare = party.Invite("bob");
            bob.Offline = true;
            bob.Cut();
            party.Run(1);
            party.Owner.Kick("bob");
            bob.Offline = false;
            party.Until(() => bob.Pipe.Error != null);
            bob.Saw("Closed kicked");
            party.Alice.Saw("Left bob kicked");
            Check.Fails(Reasons.Kicked, "later ticket", () => party.Join(spare));
            party.Join("bob");
        }

        public static void ANewerTicketReplacesAMemberEvenWhileItIsOffline()
        {
            using var party = new Party();
            var first = party.Join("bob");
            var second = party.Join("bob");
            first.Saw("Closed replaced");
            second.Offline = true;
            second.Cut();
            var third = party.Join("bob");
            second.Offline = false;
            party.Until(() => second.Pipe.Error != null);
            second.Saw("Closed replaced");
            third.SawNo("Closed");
        }

        public static void UnsafeOrMalformedAdmissionsAreRefused()
        {
            using var party = new Party();
            string token = GuestList.NewToken();
            foreach (var bad in new Admission[]
            {
                new() { Token = "short", Player = "bob", Pipe = "game" },
                new() { Token = token, Player = "alice", Pipe = "game" },
                new() { Token = token, Player = "bob", Pipe = "other" },
                new() { Token = token, Player = "bob", Pipe = "game", TtlSeconds = 3601 },
            })
            {
                Check.Throws<ArgumentException>(() => party.Owner.Expect(bad));
            }
            const string Text = "{\"token\":\"t\",\"player\":\"bob\",\"pipe\":\"game\",\"send\":false,\"bytesPerSecond\":2000000000}";
            Check.Equal(Text, Admission.Parse("\ufeff" + Text + "\r\n").ToJson());
            Check.Fails(Reasons.TicketInvalid, "true or false", () => Admission.Parse(Text.Replace("false", "\"false\"")));
            Check.Fails(Reasons.TicketInvalid, "no roles", () => Admission.Parse(Text.Replace("\"send\":false", "\"hidden\":true")));
            Check.Throws<ArgumentException>(() => party.Pair(new MemberRequest("bob", "game") { Hearing = Hearing.Listed }));
            Check.Fails(Reasons.TicketInvalid, "whole number", () => Admission.Parse(Text.Replace("2000000000", "0.5")));
            Check.Fails(Reasons.TicketInvalid, "certificateHashes", () => OwnerAddress.Parse(Text));
            foreach (string address in new[] { "9000", "localhost", ":70000", "::1:9000", "wss://a:1" })
            {
                Check.Throws<ArgumentException>(() => _ = new ListenAddress(address, null));
            }
            Check.Throws<ArgumentException>(() => _ = new ListenAddress(":0", new[] { "example.com:9000" }));
            Check.Equal("wss://[::1]:9/v1/pipes", new ListenAddress("[::1]:9", null).UrlsFor(new(System.Net.IPAddress.IPv6Loopback, 9)).Single());
        }

        public static void SilentNewcomersAreBoundedAndClosed()
        {
            using var party = new Party();
            var hub = party.Owner.Hub;
            Link last = null;
            int Fill(string source)
            {
                using (hub.Loop.Enter())
                {
                    int count = 0;
                    for (; hub.HasRoomFor(source); count++)
                    {
                        last = hub.Accept(source, link => new Cable(hub.Loop, link) { Alter = _ => Array.Empty<byte>() });
                    }
                    return count;
                }
            }
            Check.Equal("16 16 16 16 0", string.Join(" ", "abcde".Select(source => Fill(source.ToString()))));
            party.Run(6);
            Check.Equal("join_timeout", last.Cause.Reason);
            Check.Equal(16, Fill("e"));
        }

        public static void AFloodOfRefusedMessagesEndsThePipeForAWhile()
        {
            using var party = new Party();
            var mute = party.Join("mute", m => m.Send = false);
            mute.Pipe.Membership.Permissions |= Permissions.Send;
            party.Until(() =>
            {
                for (int i = 0; i < 500; i++)
                {
                    mute.Say("", Delivery.Unreliable);
                }
                return mute.Events.Contains("Reconnecting rate_limited");
            });
            party.Run(9);
            mute.SawNo("Rejoined");
            party.Until(() => mute.Events.Contains("Rejoined"));
        }

        public static void AnOwnerAloneClosesAtOnce()
        {
            using var party = new Party();
            Check.That(party.Alice.Client.Leave().IsCompleted, "it waits for itself");
        }

        public static void ClosingEndsTheMatchAfterTheLastMessage()
        {
            using var party = new Party();
            var bob = party.Join("bob");
            party.Alice.Say("goodbye");
            party.Owner.Dispose();
            party.Run(1);
            Check.Equal("alice:goodbye", bob.Texts);
            bob.Saw("Closed match_ended");
            Check.Fails(Reasons.Left, "left", () => party.Invite("carol"));
        }
    }
}
